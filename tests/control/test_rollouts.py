"""Updating a service, on simulated hosts."""

import asyncio

import pytest

from moorage.control.errors import AlreadyExists
from moorage.placement.outcomes import Placed
from tests.simulation.cluster import node
from tests.simulation.world import simulated
from tests.support.services import FIXED, PROBED, SERVE, Clients, deploy, serving, waiting


@simulated
async def test_s1_no_request_fails_while_slow_replicas_take_over(world):
    await world.add_fleet("lab", 3)
    await deploy(world, replicas=2, **PROBED)
    clients = Clients(world)
    await deploy(world, "sleep 8", *SERVE, replicas=2, **PROBED, seconds=7)
    assert serving(world) == [0, 0]
    await world.pass_time(4)
    assert sorted(serving(world)) == [0, 1]
    await world.pass_time(10)
    assert (serving(world), len(world.replicas("web"))) == ([1, 1], 2)
    assert await clients.stop() == set()
    assert world.state.runs[world.replicas("web")[0].run_id].service.earlier == ()


@pytest.mark.parametrize("retry", [False, True])
@simulated
async def test_s2_a_version_that_exits_is_undone(world, retry):
    await deploy(world, retry=retry)
    clients = Clients(world)
    await deploy(world, "echo $PORT", "exit 3", retry=retry, seconds=600)
    answer = await world.why("web")
    assert answer.summary == 'Service "web" could not be updated: replica 1 exited with status 3.'
    assert answer.details == ("The earlier version has 1 of 1 replica ready",)
    assert (await clients.stop(), world.commands_run()) == (set(), ["web", "web"])
    assert world.plan("web", *SERVE, port=8000, retry=retry).changes == ()

    await deploy(world, "echo mended", *SERVE, retry=retry)
    assert serving(world) == [2]
    assert (await world.why("web")).summary == 'Service "web" has 1 of 1 replica ready.'


@pytest.mark.parametrize("where", ["host", "cluster"])
@simulated
async def test_s2_a_version_that_finds_no_room_is_undone_after_ten_minutes(world, where):
    await (world.add_fleet("lab", 1, gpus=1) if where == "host" else world.add_cluster(node("a")))
    await deploy(world, resources={"gpu": 1})
    clients = Clients(world, rps=0.1)
    await deploy(world, "echo new", *SERVE, resources={"gpu": 1}, seconds=590)
    assert (await world.why("web")).summary.startswith('Service "web" is being updated: 0 of 1')
    await world.pass_time(60)
    summary = (await world.why("web")).summary
    assert summary.startswith('Service "web" could not be updated: a new replica found no room: ')
    assert (serving(world), waiting(world), await clients.stop()) == ([0], 0, set())


@simulated
async def test_replicas_already_updated_go_back_when_a_later_one_fails(world):
    await world.add_fleet("lab", 3)
    await deploy(world, replicas=2)
    clients = Clients(world)
    await deploy(world, "sleep 8", *SERVE, replicas=2, seconds=12)
    (starting,) = (each for each in world.replicas("web") if not each.is_serving)
    world.job(starting.id).stop(0)
    await world.pass_time(10)
    assert (serving(world), await clients.stop()) == ([0, 0], set())


@pytest.mark.parametrize(("seconds", "is_answered"), [(50, True), (70, False)])
@simulated
async def test_an_old_replica_drains_for_up_to_its_stop_duration(world, seconds, is_answered):
    await deploy(world, stop_duration=60)
    long = asyncio.create_task(world.request("web", seconds))
    await deploy(world, "echo new", *SERVE, stop_duration=60)
    assert (await world.why("web")).details == ("replica 0 stops after its 1 open request",)
    assert (await long != "cut off") == is_answered
    await world.pass_time(1)
    assert len(world.machines["local"].live_jobs) == 1


@simulated
async def test_a_stop_does_not_wait_for_a_draining_replica(world):
    await deploy(world)
    long = asyncio.create_task(world.request("web", 200))
    await deploy(world, "echo new", *SERVE)
    await world.stop("web")
    await world.pass_time(1)
    assert await world.statuses("web") == ["terminated"]
    assert await long == "cut off"


@simulated
async def test_where_only_the_port_is_in_the_way_it_stops_then_starts(world):
    await deploy(world, *FIXED)
    assert world.plan("web", "sleep 5", *FIXED, port=8000).stops_first
    assert not world.plan("web", *FIXED, port=8000, resources={"cpu": 2}).stops_first
    assert isinstance(world.plan("web", *SERVE, port=8000).outcome, Placed)
    clients = Clients(world)
    await deploy(world, "sleep 5", *FIXED, seconds=10)
    assert (serving(world), await clients.stop()) == ([1], set())


@simulated
async def test_the_old_version_comes_back_if_it_made_way_for_a_broken_one(world):
    await deploy(world, *FIXED)
    clients = Clients(world)
    await deploy(world, "exit 1", seconds=10)
    assert (serving(world), await clients.stop()) == ([0], set())


@simulated
async def test_a_version_that_never_served_is_replaced_at_once(world):
    await world.add_fleet("lab", 1)
    await deploy(world, "sleep 9999")
    await deploy(world)
    assert serving(world) == [1]


@simulated
async def test_applying_the_old_file_calls_a_rollout_off(world):
    await deploy(world)
    (old,) = world.machines["local"].live_jobs
    await deploy(world, "echo $PORT", "sleep 9999")
    await deploy(world)
    assert (world.machines["local"].live_jobs, serving(world)) == ([old], [2])


@simulated
async def test_only_the_group_that_changed_is_replaced(world):
    def groups(*commands):
        return [{"replicas": 1, "commands": SERVE}, {"replicas": 1, "commands": commands}]

    await world.add_fleet("lab", 3)
    await deploy(world, groups=groups(*SERVE))
    before = [replica.id for replica in world.replicas("web")]
    await deploy(world, groups=groups("echo new", *SERVE))
    assert [replica.id in before for replica in world.replicas("web")] == [True, False]
    await deploy(world, groups=groups()[:1])
    assert [replica.id for replica in world.replicas("web")] == before[:1]


@simulated
async def test_some_fields_change_in_place_and_some_need_a_stop(world):
    await deploy(world)
    await deploy(world, auth=False, rate_limits=[{"rps": 1}], priority=5)
    assert (serving(world), world.commands_run()) == ([0], ["web"])
    with pytest.raises(AlreadyExists, match="Stop it to change: max_duration"):
        await deploy(world, max_duration=60)


@pytest.mark.parametrize("load_seconds", [50, 900])
@simulated
async def test_replicas_with_a_fixed_port_make_way_one_at_a_time(world, load_seconds):
    await world.add_fleet("lab", 2, cpus=4, blocks=2, runtime="process")
    await deploy(world, *FIXED, replicas=2)
    await deploy(world, f"sleep {load_seconds}", *FIXED, replicas=2, seconds=load_seconds - 10)
    assert serving(world) == [0]
    await world.pass_time(20)
    assert serving(world) == [1]
    await world.pass_time(load_seconds)
    assert serving(world) == [1, 1]


@pytest.mark.parametrize("load_seconds", [5, 900])
@simulated
async def test_a_renamed_group_needs_room_for_only_one_extra_replica(world, load_seconds):
    await world.add_fleet("lab", 3)
    await deploy(world, replicas=2)
    clients = Clients(world, rps=0.2)
    group = {"name": "new", "replicas": 2, "commands": [f"sleep {load_seconds}", *SERVE]}
    await deploy(world, groups=[group], seconds=2 * load_seconds + 10)
    assert (serving(world), await clients.stop()) == ([1, 1], set())


@simulated
async def test_a_crash_in_a_group_that_did_not_change_is_only_retried(world):
    def groups(*commands):
        return [{"replicas": 1, "commands": SERVE}, {"replicas": 1, "commands": commands}]

    await world.add_fleet("lab", 3)
    await deploy(world, groups=groups(*SERVE), retry=True)
    await deploy(world, groups=groups("sleep 100", *SERVE), retry=True)
    world.job(world.replicas("web")[0].id).stop(0)
    await world.pass_time(200)
    assert serving(world) == [1, 1]


@simulated
async def test_a_reboot_under_a_new_replica_is_only_retried(world):
    await world.add_fleet("lab", 2)
    await deploy(world, retry=True)
    await deploy(world, "sleep 100", *SERVE, retry=True)
    for machine in ("lab0", "lab1"):
        world.machines[machine].reboot()
    await world.pass_time(200)
    assert serving(world) == [1]


@pytest.mark.parametrize(
    ("old", "new", "kept"), [(False, True, True), (True, False, True), (False, False, False)]
)
@simulated
async def test_going_back_never_opens_a_service(world, old, new, kept):
    await deploy(world, auth=old)
    await deploy(world, "echo $PORT", "exit 1", auth=new)
    assert (serving(world), (await world.record("web")).run.spec.configuration.auth) == ([0], kept)
