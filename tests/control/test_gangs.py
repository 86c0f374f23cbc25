"""Tasks of several nodes, on simulated hosts."""

import asyncio

import pytest

from moorage.backends.executor import Ending
from moorage.placement.outcomes import Verdict
from tests.simulation.world import simulated

CLUSTER = {"placement": "cluster"}
WAITS = {"retry": {"on_events": ["no-capacity"]}}


def launches(world, *machines):
    return [job.launch for name in machines for job in world.machines[name].jobs.values()]


@pytest.mark.parametrize("order", [("one", "three"), ("three", "one")])
@simulated
async def test_p1_a_run_goes_whole_to_the_fleet_that_holds_it_or_nowhere(world, order):
    for name in order:
        await world.add_fleet(name, {"one": 1, "three": 3}[name], **CLUSTER)
    await world.submit("fits", "sleep 60", nodes=3)
    assert await world.seats("fits") == ["three-0", "three-1", "three-2"]
    await world.stop("fits")

    assert [offers.total for offers in world.plan("large", nodes=4).offers] == [0] * 4
    await world.submit("large", nodes=4)
    await world.pass_time(5)
    assert (await world.why("large")).details[:2] == (
        'fleet "one" has 1 instance, which could hold 1 of the 4 nodes',
        'fleet "three" has 3 instances, which could hold 3 of the 4 nodes',
    )
    assert "large" not in world.commands_run()


@simulated
async def test_p3_of_two_racing_runs_one_runs_and_the_other_holds_nothing(world):
    await world.add_fleet("lab", 4, **CLUSTER)
    for name in ("first", "second"):
        await world.submit(name, "sleep 60", nodes=3, **WAITS)
    await world.pass_time(30)
    assert [each["runs"] for each in world.instances("lab")] == [["first"]] * 3 + [[]]
    assert (await world.why("second")).summary == (
        'Run "second" is waiting: it needs 3 idle instances, and fleet "lab" has 1.'
    )
    await world.pass_time(31)
    assert await world.statuses("first", "second") == ["done", "running"]


@simulated
async def test_no_command_starts_until_the_slowest_node_is_ready(world):
    await world.add_fleet("lab", 2, **CLUSTER)
    world.machines["lab1"].pull_seconds = lambda: 100
    await world.submit("pair", nodes=2)
    await world.pass_time(99)
    assert world.commands_run() == []
    assert (await world.why("pair")).details == (
        "1 of 2 nodes are ready; all start together",
        "lab-1  pulling the image: 0 of 1,024MB",
    )
    await world.pass_time(2)
    assert world.commands_run() == ["pair", "pair"]


@pytest.mark.parametrize(("order", "first"), [("master-first", [0]), ("workers-first", [1, 2])])
@simulated
async def test_startup_order(world, order, first):
    await world.add_fleet("lab", 3, **CLUSTER)
    ranks = []
    for num in range(3):
        machine = world.machines[f"lab{num}"]
        machine.on_command = lambda job: ranks.append(int(job.launch.env["DSTACK_NODE_RANK"]))
        # Left to chance, these would start last.
        machine.latency_seconds = lambda slow=num in first: 1 if slow else 0.001
    await world.submit("trio", nodes=3, startup_order=order)
    await world.pass_time(60)
    assert (ranks[: len(first)], len(ranks)) == (first, 3)


def groups(*commands):
    return [{"commands": [command]} for command in commands]


ENDINGS = {
    "one failed node stops the rest": (
        {"groups": groups("sleep 900", "exit 7")},
        ("failed", ["terminated_by_server", "container_exited_with_error"]),
    ),
    "all must be done by default": (
        {"groups": groups("true", "sleep 900")},
        ("running", ["done_by_runner", None]),
    ),
    "or only the master": (
        {"groups": groups("true", "sleep 900"), "stop_criteria": "master-done"},
        ("done", ["done_by_runner", "terminated_by_server"]),
    ),
}


@pytest.mark.parametrize(("fields", "expected"), ENDINGS.values(), ids=list(ENDINGS))
@simulated
async def test_ending(world, fields, expected):
    await world.add_fleet("lab", 2, **CLUSTER)
    await world.submit("pair", **fields)
    await world.pass_time(10)
    record = await world.record("pair")
    assert (record.run.status, [attempt.reason for attempt in record.attempts]) == expected


@simulated
async def test_a_retry_restarts_all_nodes_together(world):
    await world.add_fleet("lab", 2, **CLUSTER)
    await world.submit("pair", groups=groups("sleep 900", "sleep 1; exit 7"), retry=True)
    await world.pass_time(10)
    assert (await world.why("pair")).details == (
        "Its last try failed: job 1 on lab-1 exited with status 7.",
    )
    await world.pass_time(6.5)
    assert (await world.statuses("pair"), len(world.commands_run())) == (["running"], 4)


@simulated
async def test_each_node_learns_about_the_others(world):
    hosts = [*world.add_machines("cpu", 1), *world.add_machines("gpu", 2, gpus=2)]
    await world.apply_fleet("lab", hosts, **CLUSTER)
    head, *workers = (world.machines[name].hardware.addresses[0] for name in hosts)
    command = "echo ${{ groups[1].nodes[1].IP_ADDRESS }} $${{ groups[0] }} ${{ text }}"
    await world.submit(
        "mixed",
        image="ubuntu",
        groups=[{"commands": [command]}, {"nodes": 2, "resources": {"gpu": 2}, "commands": ["ls"]}],
    )
    await world.pass_time(1)
    first, _, last = launches(world, *hosts)
    assert first.command == ("sh", "-c", f"echo {workers[1]} ${{{{ groups[0] }}}} ${{{{ text }}}}")
    assert {name: value for name, value in last.env.items() if "_ID" not in name} == {
        "DSTACK_RUN_NAME": "mixed",
        "DSTACK_NODES_NUM": "3",
        "DSTACK_NODE_RANK": "2",
        "DSTACK_MASTER_NODE_IP": head,
        "DSTACK_NODES_IPS": "\n".join([head, *workers]),
        "DSTACK_GPUS_PER_NODE": "2",
        "DSTACK_GPUS_NUM": "4",
    }
    assert first.container.peer_key.public == last.container.peer_key.public


@simulated
async def test_a_refused_launch_releases_the_whole_run_and_places_it_without_that_host(world):
    await world.add_fleet("lab", 3, **CLUSTER)
    world.machines["lab1"].setup_fault = lambda launch: (Ending.REFUSED, "The disk is full.")
    await world.submit("pair", nodes=2)
    await world.pass_time(1)
    assert (await world.seats("pair"), world.commands_run()) == (["lab-0", "lab-2"], ["pair"] * 2)

    await world.submit("trio", nodes=3)
    await world.pass_time(1)
    answer = await world.why("trio")
    assert (
        answer.summary == 'Run "trio" failed: the instances that could hold it could not start it.'
    )
    assert "lab-1  could not start it: The disk is full." in answer.details
    assert "trio" not in world.commands_run()


@simulated
async def test_a_run_that_waits_asks_a_host_that_refused_again_later(world):
    await world.add_fleet("lab", 1)
    world.machines["lab0"].setup_fault = lambda launch: (Ending.REFUSED, "The disk is full.")
    await world.submit("patient", **WAITS)
    await world.pass_time(100)
    assert ((await world.why("patient")).verdict, len(launches(world, "lab0"))) == (
        Verdict.BUSY,
        3,
    )
    world.machines["lab0"].setup_fault = lambda launch: None
    await world.pass_time(10)
    assert await world.statuses("patient") == ["done"]


@simulated
async def test_a_host_lost_before_the_gate_opens_costs_no_retry(world):
    await world.add_fleet("lab", 3, **CLUSTER)
    world.machines["lab1"].pull_seconds = lambda: 100
    await world.submit("pair", nodes=2)
    await world.pass_time(1)
    world.machines["lab1"].cut()
    await world.pass_time(320)
    assert (await world.seats("pair"), await world.statuses("pair")) == (
        ["lab-0", "lab-2"],
        ["done"],
    )


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_the_gate_stays_shut_while_a_node_that_was_ready_is_unreachable(world, restarts):
    await world.add_fleet("lab", 2, **CLUSTER)
    world.machines["lab1"].pull_seconds = lambda: 100
    await world.submit("pair", nodes=2)
    await world.pass_time(10)
    if restarts:
        await world.crash_server()
        await asyncio.sleep(100)
        world.machines["lab0"].latency_seconds = lambda: 5
    world.machines["lab0"].cut()
    if restarts:
        await world.start_server()
    await world.pass_time(200)
    assert world.commands_run() == []
    world.machines["lab0"].heal()
    await world.pass_time(200)
    assert await world.statuses("pair") == ["done"]
