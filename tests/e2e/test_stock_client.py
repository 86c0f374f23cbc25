"""Unmodified dstack 0.22.5, pointed at our server."""

import functools
import json
import subprocess

import pytest

from tests.backends.launches import commit, create_repo
from tests.support.peer import PEER, peer_environment
from tests.support.shell import until

pytestmark = [
    pytest.mark.compat,
    pytest.mark.skipif(not PEER.exists(), reason="`make test LABS=1` installs dstack"),
]


@pytest.fixture
def dstack(moorage):
    home = moorage.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())
    return functools.partial(moorage, command=PEER / "dstack", env=env)


def test_apply_ps_logs_and_stop(moorage, dstack):
    moorage.write("note.txt", "from a file\n")
    file = moorage.task(
        "stock", "echo $A; cat note.txt", "sleep 300", env=["A=1"], files=["note.txt"]
    )
    applied = dstack("apply", "-d", "-y", "-f", file)
    assert (applied.status, "idle" in applied.out) == (0, True), applied.out
    moorage.printed("stock", b"file\n")

    (row,) = (line for line in dstack("ps").out.splitlines() if "stock" in line)
    assert "running" in row
    assert dstack("logs", "stock").out == "1\nfrom a file\n"
    assert "no changes" in dstack("apply", "-d", "-y", "-f", file).out.lower()
    assert dstack("stop", "-y", "stock").status == 0
    assert moorage.finished("stock")["termination_reason"] == "stopped_by_user"
    assert dstack("delete", "-y", "-f", file).status == 0
    assert "not found" in dstack("logs", "stock").out


def test_it_reads_runs_in_every_status(moorage, dstack):
    moorage.submit("exits", "exit 7")
    moorage.finished("exits")
    moorage.submit("huge", "true", resources={"gpu": "H100:999"})
    moorage.submit("waits", "true", resources={"gpu": "H100:999"}, retry=True)
    moorage.submit("yearly", "true", schedule={"cron": "0 0 29 2 *"})
    moorage.submit("let-down", "true", after="exits")
    moorage.submit("sweep", "echo $N; sleep 300", matrix={"N": [1, 2]}, max_parallel=1)
    moorage.submit("follows", "true", after="sweep")
    moorage.printed("sweep_0", b"1\n")
    runs = json.loads(dstack("ps", "-n", "7", "--json").out)["runs"]
    statuses = ["pending", "running", "failed", "pending", "submitted", "failed", "failed"]
    assert [run["status"] for run in runs] == statuses
    assert "exited (7)" in dstack("ps", "-n", "7", "-v").out
    assert dstack("logs", "sweep_0").out == "1\n"
    assert dstack("stop", "-y", "sweep").status == 0
    assert moorage.finished("sweep")["sweep"]["stopped"] == 2


def test_fleet_offer_and_event(moorage, dstack):
    assert "instance=0" in dstack("fleet").out
    assert json.loads(dstack("offer", "--json").out)["total_offers"] == 1
    assert "local-0" in dstack("event", "--within-fleet", "local").out


def test_a_refusal_reads_as_a_sentence(moorage, dstack):
    result = dstack("apply", "-d", "-y", "-f", moorage.task("lost", "true", fleets=["locl"]))
    assert (result.status, 'there is no fleet "locl"' in result.out) == (1, True)


def test_a_service_is_applied_updated_and_listed(moorage, dstack):
    for version in ("v1", "v2"):
        command = f"echo {version}; exec python3 -m http.server $PORT"
        fields = {"type": "service", "port": 18600, "probes": [{"type": "http"}]}
        applied = dstack("apply", "-d", "-y", "-f", moorage.task("site", command, **fields))
        assert applied.status == 0, applied.out
        moorage.ok("wait", "--ready", "site")
    assert moorage.api.get_run("site")["deployment_num"] == 1
    listed = dstack("ps", "-v")
    assert (listed.status, "running" in listed.out) == (0, True), listed.out


PYTHON_API = """
import time
from dstack.api import Client, Task
run = Client.from_config().runs.apply_configuration(Task(name="api", commands=["echo from python"]))
while not run.status.is_finished():
    time.sleep(0.05)
    run.refresh()
print(run.status.value, b"".join(run.logs()))
"""


def test_its_python_api_submits_a_task_and_reads_its_output(moorage, dstack):
    result = dstack(moorage.write("submit.py", PYTHON_API), command=PEER / "python")
    assert result.out == "done b'from python\\n'\n", result.err


def test_a_git_repo_arrives_with_its_local_changes_and_metrics_answer(moorage, dstack):
    origin, clone = create_repo(moorage.folder / "origin"), moorage.folder / "clone"
    commit(origin, {"code.txt": b"pushed\n"})
    # The client takes only https and ssh, so Git is told that this address is that folder.
    url = "https://127.0.0.1:9/team/code.git"
    (moorage.home.path.parent / ".gitconfig").write_text(f'[url "{origin}"]\ninsteadOf = {url}\n')
    subprocess.run(["git", "clone", "-q", url, clone], check=True, env=moorage.env)
    (clone / "code.txt").write_text("edited\n")
    file = moorage.task("code", "cat code.txt", "sleep 300", repos=["clone"])
    rewrite = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"url.{origin}.insteadOf"}
    env = dstack.keywords["env"] | rewrite | {"GIT_CONFIG_VALUE_0": url}
    applied = dstack("apply", "-d", "-y", "-f", file, env=env)
    assert applied.status == 0, applied.out
    moorage.printed("code", b"edited\n")
    until(lambda: moorage.api.get_metrics("code", 0, 0)["metrics"])
    measured = dstack("metrics", "code")
    assert (measured.status, "no data" in measured.out) == (0, False), measured.out


ACCOUNTS = """
import os
from dstack.api.server import APIClient
from dstack._internal.server.schemas.projects import MemberSetting

url = os.environ["DSTACK_SERVER_URL"]
api = APIClient(url, os.environ["DSTACK_TOKEN"])
api.users.create("stock", "admin")
api.users.update("stock", "user")
theirs = APIClient(url, api.users.refresh_token("stock").creds.token)
api.projects.create("stock")
api.projects.set_members("stock", [MemberSetting(username="admin", project_role="admin")])
api.projects.add_member("stock", "stock", "manager")
print([each.project_role.value for each in theirs.projects.get("stock").members])
print(theirs.users.list(return_total_count=True).total_count, api.users.get_user("stock").active)
print(len(theirs.projects.list()), len(api.projects.remove_member("stock", "stock").members))
api.projects.delete(["stock"])
print([each.message for each in api.events.list(include_target_types=["project"], limit=2)])
"""


def test_its_python_client_manages_users_and_projects(dstack):
    done = dstack("-c", ACCOUNTS, command=PEER / "python")
    assert done.out == "['admin', 'manager']\n1 True\n1 1\n['Deleted', 'Created']\n", done.err


def test_it_logs_in_and_a_route_that_we_lack_reads_as_a_sentence(moorage, dstack):
    login = ("--url", moorage.home.find_server().url, "--token", moorage.home.token.read_text())
    added = dstack("project", "add", "--name", "main", *login, "-y")
    assert added.status == 0, added.out
    lacking = dstack("gateway")
    assert (lacking.status, lacking.out.startswith("Moorage has no route")) == (1, True), (
        lacking.out
    )
