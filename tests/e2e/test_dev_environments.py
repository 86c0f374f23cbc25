"""Dev environments, through the installed command."""

import pytest
import yaml

from tests.backends.launches import commit, create_repo, git


def environment(shell, name, **fields):
    text = yaml.safe_dump({"type": "dev-environment", "name": name, **fields})
    return shell.write(f"{name}.yml", text)


def test_it_runs_its_init_prints_the_editors_link_and_stops_when_unused(moorage):
    folder = moorage.folder / "my work#1?"
    fields = {"init": ["echo prepared; cd /"], "working_dir": str(folder), "inactivity_duration": 1}
    moorage.ok("apply", "-yd", "-f", environment(moorage, "desk", ide="vscode", **fields))
    assert 'Run "desk" was stopped for lack of use.' in moorage.ok("wait", "desk").out
    link = f"vscode://vscode-remote/ssh-remote+desk{moorage.folder}/my%20work%231%3F"
    expected = f"prepared\nTo open it in VS Code: {link}\nTo connect: ssh desk\n"
    assert moorage.output("desk").decode() == expected


def test_a_failing_init_fails_it(moorage):
    failed = moorage("apply", "-y", "-f", environment(moorage, "broken", init=["exit 3"]))
    assert (failed.status, "exited with status 3" in failed.err) == (1, True)


@pytest.mark.parametrize(("fields", "has_all"), [({}, True), ({"single_branch": True}, False)])
def test_it_clones_every_branch_unless_told_not_to(moorage, fields, has_all):
    origin = create_repo(moorage.folder / "origin")
    commit(origin, {"code.txt": b""})
    git(origin, "branch", "side")
    fields = {"repos": [{"url": f"file://{origin}"}], "init": ["git branch -r", "exit 0"], **fields}
    applied = moorage.ok("apply", "-y", "-f", environment(moorage, "cloned", **fields))
    assert ("origin/side" in applied.out) == has_all
