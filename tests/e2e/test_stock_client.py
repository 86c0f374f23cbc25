"""Unmodified dstack 0.22.5, pointed at our server."""

import functools
import json

import pytest

from tests.support.peer import PEER, peer_environment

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
    runs = json.loads(dstack("ps", "-n", "4", "--json").out)["runs"]
    assert [run["status"] for run in runs] == ["pending", "submitted", "failed", "failed"]
    assert "exited (7)" in dstack("ps", "-n", "4", "-v").out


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
