"""Setting up and looking after fleets of real SSH hosts."""

import json
import re
import subprocess
import time

import pytest

from tests.support.peer import PEER, peer_environment
from tests.support.shell import until

PROCESS = {"runtime": "process"}
ONE_GPU = {"resources": {"gpu": 1, "cpu": "1..", "memory": "1GB.."}}


def test_a_fleet_is_set_up_used_changed_and_deleted(team, lab):
    created = team.create_fleet("lab", 1, 2).out
    assert 'fleet "local" serves only runs that name it' in created
    assert re.search(rf"\[\d/2\] lab-1 \({lab.address(2)}\) is ready: cpu=x86:\d", created)
    ran = team.ok("apply", "-y", "-f", team.task("where", "hostname -i"))
    assert ran.out.endswith(f"{lab.address(1)}\n")
    assert re.search(r"where +ssh .* lab-0 .*exited \(0\)", team.ok("ps", "-v").out)
    assert "nothing to change" in team.create_fleet("lab", 1, 2).out

    changed = team.create_fleet("lab", 2, 3, **PROCESS).out
    assert f"change runtime\n  add {lab.address(3)}\n  remove {lab.address(1)}\n" in changed
    assert team.instances("lab", "name", "status") == [("lab-1", "idle"), ("lab-2", "idle")]
    team.ok("fleet", "delete", "lab", "-i", 2, "-y")
    team.ok("delete", "-y", "-f", "lab.yml")
    assert [fleet["name"] for fleet in team.json("fleet")["fleets"]] == ["local"]


def test_keys_are_neither_shown_nor_stored_in_the_clear(team, lab):
    team.create_fleet("lab", 3, **PROCESS)
    middle = lab.key_file.read_text().splitlines()[4]
    assert middle not in team.ok("fleet", "get", "lab", "--json").out
    files = (path for path in team.home.server.rglob("*") if path.is_file())
    assert [path for path in files if middle.encode() in path.read_bytes()] == []


def test_a_host_overrides_the_login_and_is_reached_through_a_jump_host(team, lab):
    lab.add_user(3, "ada")
    jump = {"hostname": lab.address(4), "user": "root", "identity_file": str(lab.key_file)}
    host = {"hostname": lab.address(3), "user": "ada", "proxy_jump": jump, "blocks": "auto"}
    team.create_fleet("lab", host, env={"SITE": "north"}, **PROCESS)
    team.submit("who", 'echo "$(id -un) $SITE"', resources={"cpu": 1})
    assert team.printed("who", b"\n") == b"ada north\n"
    team.remove_fleets()
    # A user can be deleted only once the agent has gone.
    until(lambda: lab.exec(3, "sh", "-c", "pgrep -u ada | wc -l") == "0\n")


def test_each_bad_host_gets_its_own_message_and_harms_no_other(team, lab):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", team.folder / "other"])
    team.create_fleet("first", 2)
    hosts = {
        "is ready": 1,
        "refused the key": {"hostname": lab.address(4), "identity_file": "other"},
        "refused the connection": {"hostname": lab.address(4), "port": 2222},
        "can't run containers": 3,
        "is the same machine as instance first-0": 2,
    }
    result = team("apply", "-y", "-f", team.fleet("mixed", *hosts.values()))
    lines = sorted(line.partition("] ")[2] for line in result.out.splitlines() if line[:1] == "[")
    assert [said in line for said, line in zip(hosts, lines, strict=True)] == [True] * 5, lines
    assert (result.status, "has 1 of 5 hosts ready" in result.out) == (1, True)
    for fleet in ("first", "mixed"):
        team.ok("apply", "-y", "-f", team.task("fine", "true", fleets=[fleet]))


KEYS = {
    "absent": "no such file or directory",
    "key.pub": "is not a private SSH key; leave out .pub",
    "key": "has a passphrase",
}


@pytest.mark.parametrize(("file", "said"), KEYS.items(), ids=list(KEYS))
def test_a_key_that_cannot_work_is_refused_with_its_line(team, file, said):
    keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "passphrase", "-f", team.folder / "key"]
    subprocess.run(keygen, check=True)
    result = team("apply", "-y", "-f", team.fleet("lab", 1, ssh_config={"identity_file": file}))
    assert re.fullmatch(rf"lab\.yml:5: ssh_config\.identity_file: .*{said}.*\n", result.err)


def test_a_changed_host_key_is_refused_until_it_is_trusted(team, lab):
    team.create_fleet("lab", 3, **PROCESS)
    lab.rekey(3)
    team.ok("server", "stop")
    until(lambda: team.instances("lab", "unreachable") == [(True,)])
    assert "accept the new key: moorage fleet trust lab -i 0" in team.ok("fleet").out
    assert "is ready" in team.ok("fleet", "trust", "lab", "-i", 0).out


def test_p5_four_jobs_have_a_gpu_each_and_all_blocks_come_back(team, lab):
    lab.gpu(1, count=4)
    team.create_fleet("lab", 1, blocks=4)
    names = [f"job-{number}" for number in range(4)]
    for _ in range(20):
        for name in names:
            team.submit(
                name, "echo $DSTACK_GPUS_NUM $NVIDIA_VISIBLE_DEVICES", "sleep 900", **ONE_GPU
            )
        said = {team.printed(name, b"\n").decode() for name in names}
        assert [bool(re.fullmatch(r"1 GPU-[-\w]+\n", each)) for each in said] == [True] * 4, said
        team.post("runs/stop", runs_names=names, abort=False)
        for name in names:
            team.finished(name)
        assert team.instances("lab", "status", "busy_blocks") == [("idle", 0)]
    assert lab.exec(1, "docker", "ps", "--all", "--quiet") == ""


def test_l4_a_short_cut_harms_nothing_and_after_a_long_one_the_old_job_is_killed(team, lab):
    team.create_fleet("lab", 1)
    team.submit("old", "while :; do echo tick; sleep 0.2; done")
    team.printed("old", b"tick")
    lab.cut(1)
    time.sleep(10)  # The length of the cut is the fault being tested.
    lab.heal(1)
    team.printed("old", b"tick\n" * 60)
    assert team.api.get_run("old")["status"] == "running"

    lab.cut(1)
    until(lambda: team.instances("lab", "unreachable") == [(True,)])
    team.ok("stop", "-y", "old")
    assert team.finished("old")["status"] == "terminated"
    assert len(lab.exec(1, "docker", "ps", "--quiet").split()) == 1
    team.submit("new", "echo here", retry=True)
    lab.heal(1)
    assert team.finished("new")["status"] == "done"
    assert lab.exec(1, "docker", "ps", "--all", "--quiet") == ""


def test_drain_and_resume(team):
    team.create_fleet("lab", 3, queue=True, **PROCESS)
    assert "Nothing runs there" in team.ok("fleet", "drain", "lab", "-i", 0).out
    team.submit("patient", "true")
    assert "  lab-0  drained\n" in team.ok("why", "patient").out
    team.ok("fleet", "resume", "lab", "-i", 0)
    team.ok("wait", "patient")


def test_metrics_and_a_gpu_that_goes_missing(team, lab):
    lab.gpu(3, count=2)
    team.create_fleet("lab", 3, blocks=2, **PROCESS)
    team.submit("busy", "while :; do sleep 0.1; done", **ONE_GPU)
    lab.gpu(3, count=1)
    shown = until(lambda: "MB of" in (out := team.ok("metrics", "busy").out) and out)
    assert re.search(r"busy-0-0 +running +\d\.\d of 1 +\d+MB of \S+ +0: 0% +0MB of 80GB", shown)
    until(lambda: team.instances("lab", "health_status") == [("failure",)])
    assert (
        "It had 2 GPUs, and now has 1" in team("apply", "-yd", "-f", team.task("new", "true")).err
    )
    assert team.api.get_run("busy")["status"] == "running"


@pytest.mark.compat
@pytest.mark.skipif(not PEER.exists(), reason="`make test LABS=1` installs dstack")
def test_the_stock_client_makes_a_fleet_and_runs_on_it(team, lab):
    home = team.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())

    def dstack(*arguments):
        result = team(*arguments, command=PEER / "dstack", env=env)
        assert result.status == 0, result.out
        return result.out

    dstack("apply", "-y", "-f", team.fleet("stock", 1, 2, placement="cluster"))
    dstack("secret", "set", "WORD", "hello")
    file = team.task("pair", "echo $A", nodes=2, image=lab.image, env={"A": "${{ secrets.WORD }}"})
    dstack("apply", "-y", "-d", "-f", file)
    assert (team.finished("pair")["status"], dstack("logs", "pair", "--job", 1)) == (
        "done",
        "hello\n",
    )
    assert len(json.loads(dstack("ps", "--json"))["runs"][0]["jobs"]) == 2
    dstack("fleet", "delete", "-y", "stock")
