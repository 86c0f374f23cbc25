"""Containers and tasks of several nodes, on real SSH hosts."""

import json
import re

import pytest

from tests.backends.launches import commit, create_repo

CLUSTER = {"placement": "cluster"}
WAITS = {"retry": {"on_events": ["no-capacity"]}}

ALL_REDUCE = """
import os, socket, time
rank, nodes = int(os.environ["DSTACK_NODE_RANK"]), int(os.environ["DSTACK_NODES_NUM"])
master = (os.environ["DSTACK_MASTER_NODE_IP"], 29500)
if rank == 0:
    with socket.create_server(master) as server:
        peers = [server.accept()[0] for _ in range(nodes - 1)]
    total = 1 + sum(peer.recv(1)[0] for peer in peers)
    for peer in peers:
        peer.send(bytes([total]))
else:
    while (line := socket.socket()).connect_ex(master):
        time.sleep(0.02)
    line.send(bytes([rank + 1]))
    total = line.recv(1)[0]
print(rank, total)
"""


def test_two_containers_add_up_their_numbers(team, lab):
    team.create_fleet("lab", 1, 2, ssh_config={"network": lab.network}, **CLUSTER)
    commands = ("python3 sum.py", "cat $DSTACK_MPI_HOSTFILE")
    file = team.task("pair", *commands, nodes=2, files=[team.write("sum.py", ALL_REDUCE)])
    assert "Running on lab-0, lab-1." in team.ok("apply", "-y", "-f", file).err
    hostfile = f"{lab.address(1)}\n{lab.address(2)}\n"
    logs = [team.ok("logs", "pair", "--job", job).out for job in (0, 1)]
    assert logs == [f"0 3\n{hostfile}", f"1 3\n{hostfile}"]


def test_one_failed_node_stops_the_rest_and_is_named(team):
    team.create_fleet("lab", 1, 2, **CLUSTER)
    groups = [{"commands": ["sleep 900"]}, {"commands": ["echo broken", "exit 7"]}]
    result = team("apply", "-y", "-f", team.task("pair", groups=groups))
    assert (result.status, result.err.splitlines()[-4:]) == (
        1,
        [
            'Run "pair" failed: job 1 on lab-1 exited with status 7.',
            "Its output ended with:",
            "  broken",
            "To read its output: moorage logs pair --job 1",
        ],
    )


@pytest.mark.parametrize("order", [("small", "large"), ("large", "small")])
def test_p1_a_run_goes_whole_to_the_fleet_that_holds_it_or_starts_nothing(team, lab, order):
    for name in order:
        hosts = {"small": [1], "large": [2, 3, 4]}[name]
        team.create_fleet(name, *hosts, runtime="process", **CLUSTER)
    team.ok("apply", "-y", "-f", team.task("three", "true", nodes=3))
    assert team.api.get_run("three")["fleet"]["name"] == "large"

    result = team("apply", "-y", "-f", team.task("four", "touch /shared/started", nodes=4))
    assert 'fleet "large" has 3 instances, which could hold 3 of the 4 nodes' in result.out
    assert (result.status, "BACKEND" in result.out) == (1, False)
    assert not (lab.shared / "started").exists()


def test_p3_of_two_racing_runs_one_runs_and_the_other_holds_nothing(team, lab):
    team.create_fleet("lab", 1, 2, 3, 4, runtime="process", **CLUSTER)
    await_go = "until [ -e /shared/go-p3 ]; do sleep 0.1; done"
    files = [team.task(name, "echo up", await_go, nodes=3, **WAITS) for name in ("aa", "bb")]
    racers = [team.spawn("apply", "-yd", "-f", file) for file in files]
    assert [racer.wait() for racer in racers] == [0, 0]
    held = sorted(team.instances("lab", "runs"))
    assert held in ([([],), *[([name],)] * 3] for name in ("aa", "bb"))
    (lab.shared / "go-p3").touch()
    assert [team.finished(name)["status"] for name in ("aa", "bb")] == ["done", "done"]


def test_a_gang_survives_a_killed_server(team, lab):
    team.create_fleet("lab", 1, 2, **CLUSTER)
    commands = ("echo a", "until [ -e /data/go-kill ]; do sleep 0.1; done", "echo b")
    team.submit("pair", *commands, nodes=2, volumes=["/shared:/data"])
    team.kill_server()
    (lab.shared / "go-kill").touch()
    team.ok("wait", "pair")
    assert [team.output("pair", job) for job in (0, 1)] == [b"a\nb\n"] * 2


@pytest.mark.parametrize("runtime", ["container", "process"])
def test_c3_variables_arrive_unchanged_and_nothing_in_them_runs(team, runtime):
    team.create_fleet("lab", 1, runtime=runtime)
    env = {"A": "two  words", "B": "x=y=z", "C": '"it\'s"', "D": "$HOME", "E": "`echo ran`\nmore"}
    team.submit("values", "sleep 2 &", 'printf "%s|" "$A" "$B" "$C" "$D" "$E"', env=env)
    team.finished("values")
    assert team.output("values").decode() == "|".join([*env.values(), ""])


def test_the_fields_of_a_container_take_effect(team, lab):
    team.create_fleet("lab", 1)
    commit(create_repo(team.folder / "code"), {"a": b"from the repo\n"})
    fields = {
        "image": lab.image,
        "user": "1000:1000",
        "working_dir": "/job",
        "repos": ["code:src"],
        "files": [team.write("b", "from a file\n")],
        "resources": {"shm_size": "128MB"},
    }
    commands = ("echo $(id -u) $PWD", "cat src/a b", "df -m /dev/shm | awk 'END {print $2}'")
    team.ok("apply", "-y", "-f", team.task("fields", *commands, **fields))
    assert team.output("fields") == b"1000 /job\nfrom the repo\nfrom a file\n128\n"

    team.submit("entry", "a b", "$HOME", image=lab.image, entrypoint="printf '%s|'")
    assert (team.finished("entry")["status"], team.output("entry")) == ("done", b"a b|$HOME|")


def test_a1_a_secret_reaches_the_job_and_the_pull_and_nothing_else(team, lab):
    team.create_fleet("lab", 2)
    password = lab.registry_login.password
    team.ok("secret", "set", "RIGHT", given=f"{password}\n".encode())
    team.ok("secret", "set", "WRONG", "not-the-password")

    def apply(name, image):
        auth = {"username": lab.registry_login.username, "password": f"${{{{ secrets.{name} }}}}"}
        fields = {"image": image, "registry_auth": auth, "env": {"KEY": auth["password"]}}
        file = team.task(name.lower(), "echo $KEY | tr a-z A-Z", **fields)
        return team("apply", "-yv", "-f", file)

    failed, done = apply("WRONG", lab.private_image), apply("RIGHT", lab.private_image)
    assert (failed.status, done.status, done.out.split()[-1]) == (1, 0, password.upper())
    assert re.search(r"could not be started\.\n  (image|registry_auth): ", failed.err)
    seen = [
        failed,
        done,
        team.ok("ps", "-a", "--json"),
        team.ok("event"),
        team.ok("secret", "list"),
    ]
    stored = [path.read_bytes() for path in team.home.server.rglob("*") if path.is_file()]
    plan = json.dumps(team.api.get_plan(team.api.get_run("right")["run_spec"])).encode()
    everything = b"".join([*(each.raw + each.err.encode() for each in seen), *stored, plan])
    assert (password.encode() in everything, b"not-the-password" in everything) == (False, False)
    assert json.loads(team.ok("secret", "get", "RIGHT", "--json").out)["value"] == password
