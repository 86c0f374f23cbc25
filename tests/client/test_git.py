import re

import pytest

from moorage.client.git import snapshot
from tests.backends.launches import commit, create_repo, git


@pytest.fixture
def code(tmp_path):
    """A clone whose origin has one commit."""
    commit(create_repo(tmp_path / "origin"), {"a": b"1\n", ".gitignore": b"*.log\n"})
    git(tmp_path, "clone", "--quiet", "origin", "code")
    return tmp_path / "code"


def summary(found):
    return (
        found.branch,
        found.commit,
        re.findall(r"^diff --git a/(\S+)", found.patch.decode(), re.M),
    )


def pushed(code):
    return git(code, "rev-parse", "origin/main").decode().strip()


def test_a_clean_checkout_needs_no_patch(code):
    (code / "ignored.log").touch()
    found = snapshot(code)
    assert (found.url, summary(found)) == (str(code.parent / "origin"), ("main", pushed(code), []))


@pytest.mark.parametrize("move", [("switch", "-qc", "new"), ("switch", "-q", "--detach")])
def test_work_off_any_pushed_branch_starts_from_the_latest_pushed_commit(code, move):
    git(code, *move)
    commit(code, {"b": b"2\n"})
    (code / "*").touch()
    assert summary(snapshot(code)) == ("main", pushed(code), ["*", "b"])


def test_another_branch_is_sent_as_it_is_committed(code):
    git(code, "switch", "-qc", "other")
    commit(code, {"b": b"2\n"})
    git(code, "switch", "-q", "main")
    (code / "edited").touch()
    assert summary(snapshot(code, "other")) == ("main", pushed(code), ["b"])
    assert summary(snapshot(code, "main")) == ("main", pushed(code), ["edited"])


def test_the_users_diff_settings_do_not_reach_the_patch(code):
    for setting in ("diff.noprefix true", "color.ui always", "diff.external false"):
        git(code, "config", *setting.split())
    (code / "a").write_text("2\n")
    assert summary(snapshot(code))[2] == ["a"]


def test_a_repo_without_commits_is_sent_whole(tmp_path):
    (create_repo(tmp_path / "new") / "a").touch()
    found = snapshot(tmp_path / "new")
    assert (found.url, summary(found)) == (None, (None, None, ["a"]))


def test_a_folder_inside_a_checkout_is_refused(code):
    (code / "inner").mkdir()
    with pytest.raises(ValueError, match="is inside the checkout"):
        snapshot(code / "inner")


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "code").symlink_to("code")
    with pytest.raises(OSError, match="symbolic link"):
        snapshot(tmp_path / "code")


def test_an_unknown_branch_is_refused(code):
    with pytest.raises(ValueError, match='has no branch or commit "--all"'):
        snapshot(code, "--all")


def test_a_login_in_the_remotes_url_is_not_sent(code):
    git(code, "remote", "set-url", "origin", "https://me:hunter2@git.example/a@b.git")
    assert snapshot(code).url == "https://git.example/a@b.git"


def test_a_checkout_inside_is_refused_and_not_dropped(code):
    create_repo(code / "nested")
    with pytest.raises(ValueError, match="nested/ is a checkout of its own"):
        snapshot(code)


@pytest.mark.parametrize("change", ["edited", "moved on"])
def test_a_changed_submodule_is_refused_and_not_dropped(code, change):
    commit(create_repo(code / "lib"), {"a": b"1"})
    commit(code, {})
    git(code, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert snapshot(code).patch == b""
    (code / "lib/a").write_text("2")
    if change == "moved on":
        commit(code / "lib", {})
    with pytest.raises(ValueError, match="the submodule lib differs"):
        snapshot(code)
