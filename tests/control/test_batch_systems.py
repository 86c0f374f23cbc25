"""Runs on a simulated cluster that has a queue of its own, as Slurm has."""

from dataclasses import replace

import pytest

from moorage.placement.outcomes import Verdict
from moorage.spec.errors import SpecError
from tests.simulation.cluster import SimulatedBatchSystem, node
from tests.simulation.world import simulated
from tests.support.services import SERVE, deploy, serving

GPU = {"resources": {"gpu": 1}}
WAITS = {"retry": {"on_events": ["no-capacity"], "duration": 600}}


async def add_slurm(world, *nodes, **fields):
    nodes = nodes or (node("a"), node("b"))
    return await world.add_cluster(*nodes, kind=SimulatedBatchSystem, placement="cluster", **fields)


@simulated
async def test_a_run_that_may_wait_keeps_its_place_and_holds_up_no_other_gang(world):
    slurm = await add_slurm(world)
    slurm.hold("a", 1)
    await world.submit("wide", nodes=2, **GPU, **WAITS)
    await world.submit("other", nodes=2)
    await world.pass_time(300)
    answer = await world.why("wide")
    assert answer.summary == 'Run "wide" is waiting for the scheduler of cluster "lab".'
    assert "Insufficient nvidia.com/gpu." in answer.details
    slurm.hold("a", 0)
    await world.pass_time(1)
    assert (await world.statuses("wide", "other"), len(slurm.jobs)) == (["done", "done"], 4)


PATIENCE = {
    "a run that may not wait": ({}, {}, 10),
    "for its retry's duration": ({}, WAITS, 600),
    "a stated duration beats the fleet's queue": ({"queue": True}, WAITS, 600),
    "in a fleet with a queue": ({"queue": True}, {"retry": True}, None),
}


@pytest.mark.parametrize(("of_fleet", "of_run", "seconds"), PATIENCE.values(), ids=list(PATIENCE))
@simulated
async def test_how_long_it_stays_pending(world, of_fleet, of_run, seconds):
    slurm = await add_slurm(world, node("a"), **of_fleet)
    slurm.hold("a", 1)
    await world.submit("run", **GPU, **of_run)
    await world.pass_time((seconds or 86400) - 1)
    assert await world.statuses("run") == ["provisioning"]
    await world.pass_time(3)
    assert await world.statuses("run") == ["failed" if seconds else "provisioning"]
    assert len(slurm.jobs) == 1


@simulated
async def test_the_first_replicas_hold_no_node_for_long_while_one_has_none(world):
    slurm = await add_slurm(world)
    slurm.hold("a", 1)
    await deploy(world, replicas=2, **GPU, **WAITS, seconds=12)
    assert (slurm.live_jobs, world.commands_run()) == ([], [])
    slurm.hold("a", 0)
    await world.pass_time(35)
    assert serving(world) == [0, 0]


@simulated
async def test_an_update_that_stays_pending_is_undone(world):
    slurm = await add_slurm(world, node("a"))
    await deploy(world, **GPU)
    await deploy(world, "echo new", *SERVE, **GPU, seconds=640)
    assert "could not be updated: a new replica found no room" in (await world.why("web")).summary
    assert (serving(world), len(slurm.jobs), len(slurm.live_jobs)) == ([0], 2, 1)


@simulated
async def test_it_does_not_queue_for_long_while_a_cloud_has_room(world):
    slurm = await add_slurm(world, node("a"))
    await world.add_cloud(None)
    slurm.hold("a", 1)
    await world.submit("run", **GPU, **WAITS)
    await world.pass_time(40)
    assert (await world.record("run")).current[0].seat.listing.backend == "aws"


@simulated
async def test_its_nodes_are_asked_for_only_before_a_decision_or_while_a_run_waits(world):
    slurm = await add_slurm(world, node("a", obstacle="is drained"))
    await world.pass_time(3600)
    await world.control.refresh_offers(world.caller.project.id, ["aws"])
    assert slurm.looks == 0
    await world.control.refresh_offers(world.caller.project.id, None)
    assert slurm.looks == 1

    await world.submit("run", **WAITS)
    slurm.add(node("a"))
    await world.pass_time(3600)
    assert (await world.statuses("run"), slurm.looks) == (["done"], 2)


@simulated
async def test_a_fleet_of_processes_needs_no_engine_and_no_count_of_disks(world):
    diskless = node("a")
    capacity = replace(diskless.shape.capacity, disk_bytes=0)
    diskless = replace(diskless, shape=replace(diskless.shape, capacity=capacity))
    slurm = await add_slurm(world, diskless, runtime="process")
    slurm.lacking = {"image": "there is neither Pyxis nor Apptainer"}
    await world.control.refresh_offers(world.caller.project.id, None)
    await world.submit("bare", resources={"cpu": "0.."})
    await world.pass_time(1)
    assert [job.launch.container for job in slurm.jobs.values()] == [None]
    share = (await world.record("bare")).current[0].seat.share
    assert (share.cpus, share.disk_bytes) == (1, 0)
    with pytest.raises(SpecError) as refusal:
        await world.submit("boxed", image="x")
    assert str(refusal.value) == 'image: on cluster "lab", there is neither Pyxis nor Apptainer'


UNLIKE = {"groups": [{"commands": ["a"]}, {"commands": ["b"], **GPU}]}
NEVER = {"the default image": ({}, "`runtime: process`"), "unlike nodes": (UNLIKE, "`groups`")}


@pytest.mark.parametrize(("fields", "words"), NEVER.values(), ids=list(NEVER))
@simulated
async def test_what_it_cannot_run_is_named(world, fields, words):
    slurm = await add_slurm(world)
    slurm.lacking = {"image": "there is neither Pyxis nor Apptainer"}
    await world.control.refresh_offers(world.caller.project.id, None)
    assert world.plan("run", **fields).outcome.verdict is Verdict.NEVER
    await world.submit("run", **fields)
    assert (words in (await world.why("run")).details[0], slurm.jobs) == (True, {})


@simulated
async def test_a_login_that_fails_is_something_to_mend_and_not_to_wait_for(world):
    (await add_slurm(world)).cut()
    await world.pass_time(1)
    await world.submit("run")
    assert (await world.why("run")).next_step == "Mend that, and apply it again."
