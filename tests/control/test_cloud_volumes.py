"""A simulated cloud's volumes, which one job has at a time."""

import asyncio

import pytest

from moorage.backends.executor import DiskMount, Ending
from moorage.backends.provider import CloudDisk, CloudFault
from moorage.control import volumes
from moorage.spec.errors import SpecError
from moorage.spec.volume import CloudVolume
from tests.simulation.world import simulated
from tests.support.services import SERVE, deploy, serving

MOUNTS = {"volumes": ["data:/data"]}


async def create(world, **fields):
    fields = {"name": "data", "backend": "aws", "region": "east", "size": 10} | fields
    await world.change(volumes.create, CloudVolume.model_validate(fields))
    await world.pass_time(1)


def mounts(world):
    jobs = (job for machine in world.machines.values() for job in machine.jobs.values())
    return [mount for job in jobs for mount in job.launch.container.disks]


@simulated
async def test_its_zone_decides_where_a_job_runs_and_only_the_first_may_format_it(world):
    cloud = await world.add_cloud()
    await world.submit("elsewhere")
    await create(world, availability_zone="east-b")
    await world.pass_time(30)
    for name in ("first", "second"):
        await world.submit(name, "sleep 20", **MOUNTS)
        await world.pass_time(60)
        assert (await world.seats(name), cloud.attachments) == (["cloud-1"], {})
    assert cloud.alive[1].order.zone == "east-b"
    assert mounts(world) == [DiskMount(("/dev/vol-0",), "/data", may) for may in (True, False)]


@simulated
async def test_a_second_job_waits_for_it_and_launches_nothing_meanwhile(world):
    cloud = await world.add_cloud()
    await create(world)
    await world.submit("first", "sleep 60", **MOUNTS)
    await world.submit("second", retry=True, resources={"cpu": 8}, **MOUNTS)
    await world.pass_time(40)
    summary = 'Run "second" is waiting: it needs volume "data", and run "first" has that.'
    assert ((await world.why("second")).summary, len(cloud.rented)) == (summary, 1)
    await world.pass_time(90)
    assert await world.statuses("first", "second") == ["done", "done"]


@simulated
async def test_a_service_that_has_one_is_updated_by_stop_then_start(world):
    cloud = await world.add_cloud()
    await create(world)
    await deploy(world, **MOUNTS, seconds=30)
    assert world.plan("web", "echo new", *SERVE, port=8000, **MOUNTS).stops_first
    await deploy(world, "echo new", *SERVE, **MOUNTS, seconds=5)
    assert (serving(world), len(cloud.rented)) == ([1], 1)
    with pytest.raises(SpecError, match="by one job at a time"):
        await deploy(world, replicas=2, **MOUNTS)


@simulated
async def test_an_adopted_one_is_never_formatted_or_deleted(world):
    cloud = await world.add_cloud()
    cloud.disks["vol-x"] = CloudDisk("vol-x", "west-a", 2**30)
    await create(world, region="west", size=None, volume_id="vol-x")
    await world.submit("run", **MOUNTS)
    await world.pass_time(30)
    await world.change(volumes.delete, ["data"])
    await world.pass_time(5)
    assert (mounts(world)[0].may_format, list(cloud.disks)) == (False, ["vol-x"])


@simulated
async def test_one_that_someone_else_has_attached_fails_the_job_with_the_cause(world):
    cloud = await world.add_cloud()
    await create(world)
    cloud.attachments["vol-0"] = "i-stranger"
    await world.submit("run", **MOUNTS)
    await world.pass_time(30)
    culprit = (await world.record("run")).culprit
    assert (culprit.reason, world.commands_run()) == ("volume_error", [])
    assert culprit.message.endswith("vol-0 is attached to i-stranger.")
    assert cloud.attachments == {"vol-0": "i-stranger"}


@simulated
async def test_it_is_cleaned_up_once_it_has_been_unused_for_long(world):
    cloud = await world.add_cloud()
    await create(world, auto_cleanup_duration=100)
    await world.submit("run", "sleep 300", **MOUNTS)
    await world.pass_time(400)
    assert list(cloud.disks) == ["vol-0"]
    await world.pass_time(40)
    assert (cloud.disks, world.state.volumes[world.caller.project.id]) == ({}, {})


class SlowDatabase:
    def __init__(self, database):
        self._database = database

    def __getattr__(self, name):
        return getattr(self._database, name)

    async def commit(self, changes):
        await asyncio.sleep(1)
        await self._database.commit(changes)


@simulated
async def test_it_is_not_detached_under_a_job_that_came_as_the_last_one_ended(world):
    world.store.database = SlowDatabase(world.store.database)
    cloud = await world.add_cloud()
    await create(world)
    await world.pass_time(5)
    await world.submit("first", "sleep 900", **MOUNTS)
    await world.pass_time(60)
    machine = cloud.alive[0].machine
    machine.live_jobs[0].end(Ending.EXITED, exit_status=0)
    await world.pass_time(0.5)
    await world.submit("second", "sleep 900", **MOUNTS)
    for _ in range(40):
        await world.pass_time(0.5)
        assert cloud.attachments or not machine.live_jobs
    assert await world.statuses("first", "second") == ["done", "running"]


@simulated
async def test_with_its_backend_taken_out_it_is_neither_mounted_nor_forgotten(world):
    cloud = await world.add_cloud()
    await create(world, auto_cleanup_duration=100)
    await world.crash_server()
    world.clouds.clear()
    await world.start_server(local=False, settle_seconds=200)
    with pytest.raises(SpecError, match="aws is no longer in the server's settings"):
        await world.submit("run", **MOUNTS)
    await world.crash_server()
    world.clouds["aws"] = cloud
    await world.start_server(local=False, settle_seconds=5)
    assert cloud.disks == {}


@pytest.mark.parametrize("call", ["attach_disk", "detach_disk"])
@simulated
async def test_a_job_does_not_wait_for_ever_for_one_that_is_stuck(world, call):
    async def stick(region, disk_id, machine_id):
        raise CloudFault("It is stuck.")

    cloud = await world.add_cloud()
    await create(world)
    cloud.detach_disk = stick
    await world.submit("first", **MOUNTS)
    await world.pass_time(30)
    if call == "attach_disk":
        del cloud.detach_disk
        cloud.attach_disk = stick
    await world.submit("second", resources={"cpu": 8}, **MOUNTS)
    await world.pass_time(1300)
    message = (await world.record("second")).culprit.message
    assert (message, cloud.alive) == ('Volume "data" was not attached in 15m: It is stuck.', [])


@pytest.mark.parametrize("seconds", [1, 10], ids=["before it has an address", "after"])
@simulated
async def test_it_is_attached_for_a_job_that_is_placed_on_a_booting_instance(world, seconds):
    await world.add_cloud(None)
    await create(world)
    await world.apply_cloud_fleet(1)
    await world.pass_time(seconds)
    await world.submit("run", **MOUNTS)
    await world.pass_time(40)
    assert await world.statuses("run") == ["done"]
