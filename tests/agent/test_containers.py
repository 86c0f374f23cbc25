"""The decisions about containers that need no engine."""

import base64
import io
import json
import tarfile
from contextlib import contextmanager

import pytest

from moorage.agent.containers.accounts import find_account
from moorage.agent.containers.cgroups import count_memory_kills, list_members, measure_groups
from moorage.agent.containers.engine import EngineError
from moorage.agent.containers.filesystem import ROOT, Filesystem
from moorage.agent.containers.images import follow_pull, split_reference
from moorage.agent.containers.logins import find_saved_login, name_registry

HUB = "https://index.docker.io/v1/"
REFERENCES = {
    "ubuntu": ("ubuntu", "latest", HUB),
    "docker.io/team/app:1.2": ("docker.io/team/app", "1.2", HUB),
    "team/app": ("team/app", "latest", HUB),
    "localhost/app": ("localhost/app", "latest", "localhost"),
    "box:5000/app": ("box:5000/app", "latest", "box:5000"),
    "r.example/app:1@sha256:ab": ("r.example/app", "sha256:ab", "r.example"),
}


@pytest.mark.parametrize(("name", "expected"), REFERENCES.items(), ids=list(REFERENCES))
def test_reference(name, expected):
    assert (*split_reference(name), name_registry(name)) == expected


def test_the_total_of_a_pull_is_unknown_until_every_layer_has_a_size():
    steps = [
        ("1", "Pulling from app", {}, None),
        ("old", "Already exists", {}, None),
        ("a", "Pulling fs layer", {}, (0, 0)),
        ("b", "Waiting", {}, (0, 0)),
        ("a", "Downloading", {"current": 10, "total": 100}, (10, 0)),
        ("b", "Downloading", {"current": 5, "total": 50}, (15, 150)),
        ("a", "Download complete", {}, (105, 150)),
        ("a", "Extracting", {"current": 1, "total": 100}, (105, 150)),
        ("b", "Pull complete", {}, (150, 150)),
    ]
    lines = [
        json.dumps({"id": layer, "status": status, "progressDetail": detail}).encode()
        for layer, status, detail, _ in steps
    ]
    assert list(follow_pull(lines)) == [progress for *_, progress in steps if progress]


AUTH = {"auth": base64.b64encode(b"ada:a:b").decode()}
LOGINS = {
    "a password": ({"auths": {"r.example": AUTH}}, {"username": "ada", "password": "a:b"}),
    "a token, under a URL": (
        {"auths": {"https://r.example/v2/": {"identitytoken": "t"}}},
        {"identitytoken": "t"},
    ),
    "another registry's": ({"auths": {"r.example.org": AUTH}}, {}),
    "a helper": (
        {"credHelpers": {"r.example": "mine"}},
        {"username": "bo", "password": "for r.example"},
    ),
    "a helper that is missing": ({"credsStore": "gone"}, {}),
    "nonsense": ([1], {}),
}


@pytest.mark.parametrize(("settings", "expected"), LOGINS.values(), ids=list(LOGINS))
def test_saved_login(tmp_path, monkeypatch, settings, expected):
    (tmp_path / "config.json").write_text(json.dumps(settings))
    helper = tmp_path / "docker-credential-mine"
    helper.write_text('#!/bin/sh\nread r\nprintf \'{"Username": "bo", "Secret": "for %s"}\' $r')
    helper.chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_saved_login("r.example") == expected


USERS = {
    "ada": (1000, 100, "ada", "/home/ada"),
    "1000": (1000, 100, "ada", "/home/ada"),
    "ada:staff": (1000, 50, "ada", "/home/ada"),
    "7:8": (7, 8, None, "/"),
}


@pytest.mark.parametrize(("user", "expected"), USERS.items(), ids=list(USERS))
def test_account(user, expected):
    passwd = b"# comment\nada:x:1:damaged::/:\nada:x:1000:100::/home/ada:/bin/sh\n"
    assert find_account(user, passwd, b"staff:x:50:\n") == expected


def test_control_groups_of_version_2(tmp_path):
    group = "machine.slice/libpod-c0ffee.scope"
    files = {
        "proc/1/cgroup": "0::/machine.slice/libpod-conmon-c0ffee.scope",
        "proc/2/cgroup": f"0::/{group}/container",
        "proc/2/status": "Name:\tsh\nState:\tS (sleeping)",
        "proc/3/cgroup": f"0::/{group}/container",
        "proc/3/status": "Name:\tsh\nState:\tZ (zombie)",
        f"sys/fs/cgroup/{group}/cpu.stat": "usage_usec 1500000\nuser_usec 1",
        f"sys/fs/cgroup/{group}/memory.current": "900",
        f"sys/fs/cgroup/{group}/memory.stat": "anon 1\ninactive_file 200",
        f"sys/fs/cgroup/{group}/memory.events": "oom 3\noom_kill 1",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list_members(["c0ffee", "decaf"], tmp_path) == {"c0ffee": [2]}
    assert measure_groups(2, "c0ffee", tmp_path) == {"cpu_seconds": 1.5, "memory_bytes": 700}
    assert count_memory_kills("c0ffee", tmp_path) == 1


class ImageEngine:
    """Has files by path: bytes, a link's target, or None for an empty folder."""

    def __init__(self, files):
        self._files = files

    @contextmanager
    def open(self, method, route, query):
        if query["path"] not in self._files:
            raise EngineError("no such file", 404)
        found, member, packed = self._files[query["path"]], tarfile.TarInfo("top"), io.BytesIO()
        content = found if isinstance(found, bytes) else b""
        member.size = len(content)
        if not isinstance(found, bytes):
            member.type = tarfile.SYMTYPE if found else tarfile.DIRTYPE
            member.linkname = found or ""
        with tarfile.open(fileobj=packed, mode="w") as tar:
            tar.addfile(member, io.BytesIO(content))
        yield io.BytesIO(packed.getvalue())


PATHS = {
    "missing": ({}, (True, b"")),
    "an empty folder": ({"/a": None}, (True, b"")),
    "links to a file": ({"/a": "b/c", "/b/c": "../d", "/d": b"text"}, (False, b"text")),
    "a link to nothing": ({"/a": "/b"}, (True, b"")),
    "a loop of links": ({"/a": "b", "/b": "a"}, (False, b"")),
}


@pytest.mark.parametrize(("files", "expected"), PATHS.values(), ids=list(PATHS))
def test_what_an_image_has_at_a_path(tmp_path, files, expected):
    filesystem = Filesystem(ImageEngine(files), "id", tmp_path)
    assert (filesystem.is_vacant("/a"), filesystem.read("/a")) == expected


class ReceivingEngine:
    def __init__(self):
        self.tars = []

    @contextmanager
    def open(self, method, route, query, body=None, headers=None):
        if method == "PUT":
            self.tars.append(body if isinstance(body, bytes) else body.read())
            assert not headers or headers["Content-Length"] == str(len(self.tars[-1]))
        yield


def test_nothing_follows_the_end_of_a_tar(tmp_path):
    engine = ReceivingEngine()
    filesystem = Filesystem(engine, "id", tmp_path)
    (tmp_path / "file").write_text("text")
    filesystem.write({"/a": b"text"}, ROOT, 0o600)
    filesystem.copy_in(tmp_path / "file", "/a", ROOT)
    content_and_end = b"text".ljust(3 * tarfile.BLOCKSIZE, b"\0")
    assert [tar[tarfile.BLOCKSIZE :] for tar in engine.tars] == [content_and_end] * 2
