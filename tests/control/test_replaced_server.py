"""A server that has been replaced and doesn't know it yet, and whose steps commit nothing."""

import os

import pytest

from moorage.control import volumes
from moorage.control.retention import expire
from moorage.spec.volume import CloudVolume
from moorage.store.errors import LeadLost
from tests.simulation.cluster import node
from tests.simulation.world import run_in_world


async def launch_a_machine(world, take_over):
    cloud = await world.add_cloud()
    await world.submit("run")
    take_over()
    await world.pass_time(60)
    return list(cloud.rented)


async def create_a_disk(world, take_over):
    cloud = await world.add_cloud()
    fields = {"name": "data", "backend": "aws", "region": "east", "size": 10}
    await world.change(volumes.create, CloudVolume.model_validate(fields))
    take_over()
    await world.pass_time(60)
    return list(cloud.disks)


async def start_a_pod(world, take_over):
    cluster = await world.add_cluster(node("a"))
    await world.submit("run")
    take_over()
    await world.pass_time(60)
    return list(cluster.jobs)


async def remove_its_successors_log(world, take_over):
    take_over()
    (log := world.store.folder / "logs" / "unknown.log").touch()
    os.utime(log, (0, 0))
    with pytest.raises(LeadLost):
        await expire(world.control)
    return [] if log.exists() else [log]


@pytest.mark.parametrize(
    "deed", [launch_a_machine, create_a_disk, start_a_pod, remove_its_successors_log]
)
def test_it_does_not(deed, postgres, postgres_url):
    def take_over():
        postgres.ask("UPDATE installation SET epoch = epoch + 1", url=postgres_url)

    async def scenario(world):
        await world.start_server()
        assert await deed(world, take_over) == []

    run_in_world(scenario, database_url=postgres_url)
