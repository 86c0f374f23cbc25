"""The queue's rules in fleets that create their instances, where they hold among our own runs."""

from datetime import timedelta

import pytest

from tests.control.test_queue import in_line, listing, running
from tests.simulation.cluster import SimulatedBatchSystem, node
from tests.simulation.virtual_time import now
from tests.simulation.world import simulated

# For a cloud's machine to boot, or to be given back.
SETTLE = 90


def gpus(count, **fields):
    return {"resources": {"gpu": count, "cpu": "1..", "memory": "1GB.."}, **fields}


async def two_nodes(world, size=1, **rules):
    nodes = (node("a", size), node("b", size))
    return await world.add_cluster(*nodes, placement="cluster", queue=rules)


async def cluster_ceiling(world, **rules):
    nodes = map(node, "abcd")
    return await world.add_cluster(*nodes, nodes="0..2", placement="cluster", queue=rules)


async def slurm_ceiling(world, **rules):
    fields = {"nodes": "0..2", "placement": "cluster", "queue": rules}
    return await world.add_cluster(*map(node, "abcd"), kind=SimulatedBatchSystem, **fields)


async def cloud_ceiling(world, **rules):
    return await world.add_cloud("0..2", placement="cluster", queue=rules)


# Each has room for two jobs.
TIMED = pytest.mark.parametrize("add_fleet", [two_nodes, cluster_ceiling, cloud_ceiling])
ALL = pytest.mark.parametrize("add_fleet", [*TIMED.args[1], slurm_ceiling])


@ALL
@simulated
async def test_fair_share_and_the_quota(world, add_fleet):
    await add_fleet(world, max_gpus_per_user=1)
    ann, bob, cyd = await world.add_users("ann", "bob", "cyd")
    await world.submit("first", "sleep 200", by=ann, **gpus(1))
    await world.submit("over", by=ann, **gpus(1))
    await world.submit("other", "sleep 900", by=bob, **gpus(1))
    await world.pass_time(SETTLE)
    await world.submit("fresh", "sleep 900", by=cyd, **gpus(1))
    assert (running(world), in_line(world)) == (["first", "other"], ["fresh", "over"])
    await world.pass_time(200)
    assert running(world) == ["fresh", "other"]


@ALL
@simulated
async def test_the_first_run_keeps_what_comes_free(world, add_fleet):
    await add_fleet(world)
    await world.submit("short", "sleep 100", **gpus(1))
    await world.submit("long", "sleep 300", **gpus(1))
    await world.submit("large", "sleep 900", **gpus(1, nodes=2))
    await world.submit("small", "sleep 900", **gpus(1))
    await world.pass_time(250)
    assert running(world) == ["long"]
    assert [run["is_reserved"] for run in listing(world)["runs"]] == [True, False]
    await world.pass_time(100 + SETTLE)
    assert running(world) == ["large"]


@simulated
async def test_a_reservation_does_not_overtake_a_run_that_is_about_to_start(world):
    await world.add_cluster(node("a", 4), node("b", 4), nodes="0..2", placement="cluster", queue={})
    await world.submit("leaving", "trap '' TERM", "sleep 900", stop_duration=60, **gpus(1))
    await world.pass_time(SETTLE)
    await world.stop("leaving")
    await world.submit("large", "sleep 900", **gpus(1, nodes=2))
    await world.submit("small", "sleep 900", **gpus(1))
    await world.pass_time(60 + SETTLE)
    assert (running(world), in_line(world)) == (["large"], ["small"])


@simulated
async def test_a_preemptor_takes_the_node_that_it_cleared_and_not_reserved_room(world):
    await two_nodes(world, 2, preemption=True)
    for name, priority in {"a1": 9, "a2": 9, "b1": 9, "low": 0}.items():
        await world.submit(name, "sleep 900", priority=priority, **gpus(1))
        await world.pass_time(1)
    await world.stop("a2")
    await world.submit("large", priority=9, **gpus(2))
    await world.pass_time(1)
    await world.submit("small", "sleep 900", priority=9, **gpus(1))
    await world.pass_time(5)
    assert (await world.record("small")).current[0].seat.location == "b"


@simulated
async def test_a_run_that_was_refused_keeps_its_room_until_the_view_shows_it_free(world):
    cluster = await two_nodes(world, 2)
    await world.submit("brief", "sleep 13", **gpus(1))
    await world.pass_time(1)
    cluster.is_view_frozen = True
    cluster.hold("b", 2)
    await world.submit("large", **gpus(2))
    cluster.is_view_frozen = False
    cluster.changed()
    await world.pass_time(11)
    await world.submit("small", "sleep 900", **gpus(1))
    await world.pass_time(5)
    assert await world.statuses("large") == ["done"]


@TIMED
@simulated
async def test_backfill_and_estimates_go_by_max_duration(world, add_fleet):
    await add_fleet(world)
    began = now()
    await world.submit("holder", "sleep 590", **gpus(1, max_duration=600))
    await world.pass_time(SETTLE / 2)
    planned = world.plan("large", **gpus(1, nodes=2)).prospect.starts_at
    await world.submit("large", "sleep 500", **gpus(1, nodes=2, max_duration=600))
    await world.submit("brief", "sleep 200", **gpus(1, max_duration=300))
    await world.submit("next", **gpus(1, nodes=2))
    await world.submit("too-long", **gpus(1, max_duration=900))
    await world.pass_time(SETTLE)
    starts = [(await world.why(name)).prospect.starts_at for name in in_line(world)]
    assert (running(world), starts[0]) == (["brief", "holder"], planned)
    assert [at and (at - began) // timedelta(minutes=1) for at in starts] == [10, 20, None]
    await world.pass_time(600)
    assert running(world) == ["large"]


@TIMED
@simulated
async def test_a_preemptor_takes_only_what_it_lacks_and_the_room_is_held(world, add_fleet):
    await add_fleet(world, preemption=True)
    await world.submit("victim", "trap '' TERM", "sleep 900", **gpus(1, stop_duration=30))
    await world.pass_time(SETTLE)
    urgent = gpus(1, nodes=2, priority=5)
    assert world.plan("urgent", **urgent).victims == ("victim",)
    await world.submit("urgent", "sleep 300", **urgent)
    await world.submit("sneak", **gpus(1, priority=5))
    await world.crash_server()
    await world.start_server(local=False)
    await world.pass_time(30 + SETTLE)
    assert (running(world), in_line(world)) == (["urgent"], ["sneak", "victim"])


VICTIMS = {
    "one large before several small": ([4, 1, 1, 1, 1], 4, ("run-0",)),
    "the smallest that is enough": ([4, 2, 1, 1], 1, ("run-3",)),
    "on the node that has some room": ([2, 2, 1], 4, ("run-2",)),
    "several, where that is what it takes": ([2, 2, 2, 1, 1], 4, ("run-0", "run-1")),
}


@pytest.mark.parametrize(("sizes", "wanted", "expected"), VICTIMS.values(), ids=list(VICTIMS))
@simulated
async def test_the_fewest_victims_on_a_cluster(world, sizes, wanted, expected):
    await two_nodes(world, size=4, preemption=True)
    for num, size in enumerate(sizes):
        await world.submit(f"run-{num}", "sleep 900", **gpus(size))
        await world.pass_time(1)
    assert world.plan("urgent", **gpus(wanted, priority=1)).victims == expected


@simulated
async def test_an_instance_that_does_not_suit_makes_way_under_the_ceiling(world):
    await world.add_cloud("0..1", queue={"preemption": True})
    await world.submit("victim", "sleep 900")
    await world.pass_time(SETTLE)
    await world.submit("urgent", "sleep 900", **gpus(1, priority=1))
    await world.pass_time(2 * SETTLE)
    assert (running(world), in_line(world)) == (["urgent"], ["victim"])


@simulated
async def test_a_later_run_is_steered_to_the_nodes_that_are_not_reserved(world):
    await two_nodes(world, size=4)
    await world.submit("soon", "sleep 50", **gpus(3, max_duration=60))
    await world.submit("late", "sleep 500", **gpus(3, max_duration=600))
    await world.submit("large", **gpus(4))
    for name in ("small", "held"):
        await world.submit(name, "sleep 500", **gpus(1))
    await world.pass_time(1)
    assert (await world.record("small")).current[0].seat.location == "b"
    answer = await world.why("held")
    assert (answer.summary, answer.details[:2]) == (
        'Run "held" is waiting: it needs room, which other runs of fleet "kube" hold.',
        (
            'b  0 of 4 A100 free (run "late" holds 3, run "small" holds 1),'
            " 16 cores and 128GB free",
            "a  a run ahead in the queue keeps room there",
        ),
    )


@simulated
async def test_other_peoples_load_withholds_nothing_and_costs_no_victim(world):
    cluster = await two_nodes(world, size=2, preemption=True)
    cluster.hold("b", 2)
    await world.submit("low", "sleep 900", **gpus(1))
    await world.pass_time(1)
    await world.submit("large", **gpus(2, nodes=2, priority=5))
    assert await world.statuses("large") == ["provisioning"]
    await world.pass_time(12)
    await world.submit("small", "sleep 900", **gpus(1))
    await world.pass_time(1)
    assert (running(world), (await world.why("large")).prospect.starts_at) == (
        ["low", "small"],
        None,
    )


@simulated
async def test_a_preemptor_that_the_cluster_then_refuses_preempts_no_more(world):
    cluster = await world.add_cluster(node("a", 2), queue={"preemption": True})
    await world.submit("victim", "sleep 9000", **gpus(1))
    await world.pass_time(1)
    cluster.is_view_frozen = True
    cluster.hold("a", 1)
    await world.submit("urgent", **gpus(2, priority=5))
    await world.pass_time(600)
    tries = (await world.record("victim")).attempts
    assert [each.reason for each in tries].count("preempted") == 1


@simulated
async def test_slurm_orders_the_runs_that_it_has_and_their_wait_is_no_gpu_time(world):
    rules = {"preemption": True}
    slurm = await world.add_cluster(node("a"), kind=SimulatedBatchSystem, nodes="0..1", queue=rules)
    slurm.hold("a", 1)
    await world.submit("pending", "sleep 900", **gpus(1, max_duration=999))
    await world.submit("urgent", **gpus(1, priority=5))
    await world.pass_time(3600)
    found = listing(world)
    assert [(r["position"], r["estimated_start"], r["reason"]) for r in found["runs"]] == [
        (None, None, 'it is in the queue of cluster "lab", which sets the order'),
        (1, None, 'it needs 1 instance, and fleet "kube" is full'),
    ]
    assert (await world.why("urgent")).next_step.endswith("raise the fleet's `nodes`.")
    slurm.hold("a", 0)
    await world.pass_time(360)
    assert listing(world)["shares"][0]["gpu_hours"] == pytest.approx(0.1, rel=0.01)
