"""The server clones for its users, so it must not lend them its own files or settings."""

import functools
import tarfile
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from moorage.backends.executor import Archive, Checkout, Container, Launch
from moorage.backends.kubernetes.contents import pack
from moorage.backends.kubernetes.layout import Unfit
from tests.backends.launches import commit, create_repo, entry, git
from tests.backends.launches import pack as tar_of


def packed(checkout, *, for_anyone=False):
    launch = Launch("job", (), container=Container("app"), checkout=checkout)
    with pack(launch, for_anyone=for_anyone) as file:
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            return {each.name: each.mode for each in tar if ".git" not in each.name}


@pytest.fixture
def repo(tmp_path):
    commit(create_repo(tmp_path / "repo"), {"a": b"A"})
    git(tmp_path / "repo", "update-server-info")
    return tmp_path / "repo"


@pytest.fixture
def url(repo, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=repo)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/.git"
        server.shutdown()


def test_a_clone_ignores_the_servers_git_settings(url, tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text(f'[url "{url}/absent"]\ninsteadOf = {url}\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    assert packed(Checkout("/code", url), for_anyone=True) == {"code": 0o777, "code/a": 0o666}
    with pytest.raises(Unfit, match="could not clone"):
        packed(Checkout("/code", url, is_trusted=True))


@pytest.mark.parametrize("form", ["{}", "file://{}"])
def test_only_the_trusted_may_clone_the_servers_files(repo, form):
    assert "code/a" in packed(Checkout("/code", form.format(repo), is_trusted=True))
    with pytest.raises(Unfit, match="must be https, http or ssh"):
        packed(Checkout("/code", form.format(repo)))


def test_a_submodule_may_not_either(repo, url, tmp_path):
    commit(create_repo(tmp_path / "private"), {"b": b"B"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "-q", "add", tmp_path / "private")
    commit(repo, {})
    git(repo, "update-server-info")
    with pytest.raises(Unfit, match="transport 'file' not allowed"):
        packed(Checkout("/code", url))


def test_links_in_archives_neither_read_nor_write_the_servers_files(tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "key").write_text("hunter2")
    (tmp_path / "link").write_bytes(tar_of(entry("x", kind=tarfile.SYMTYPE, target=str(private))))
    (tmp_path / "file").write_bytes(tar_of(entry("file")))
    archives = (Archive(tmp_path / "link", "/x"), Archive(tmp_path / "file", "/x/escaped"))
    launch = Launch("job", (), container=Container("app"), archives=archives)
    with pack(launch, for_anyone=False) as file:
        file.seek(0)
        assert b"hunter2" not in file.read()
    assert list(private.iterdir()) == [private / "key"]


def test_folders_nested_deeper_than_python_recurses(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    folders = (entry("a/" * depth, kind=tarfile.DIRTYPE) for depth in (510, 1020))
    (tmp_path / "tar").write_bytes(tar_of(*folders))
    archives = (Archive(tmp_path / "tar", "/x"),)
    with pytest.raises(Unfit, match="files, repos: the folders are nested too deeply"):
        pack(Launch("job", (), container=Container("app"), archives=archives), for_anyone=False)
    assert list(scratch.iterdir()) == []


def test_ssh_is_told_to_use_none_of_the_servers_keys(tmp_path, monkeypatch):
    (tmp_path / "ssh").write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/arguments; exit 1\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(Unfit, match="could not clone"):
        packed(Checkout("/code", "git@127.0.0.1:repo"))
    arguments = (tmp_path / "arguments").read_text()
    assert arguments.startswith("-F /dev/null -o IdentityFile=none -o IdentityAgent=none ")
