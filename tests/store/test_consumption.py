"""GPU hours and cost by period, of runs on the virtual clock."""

from datetime import timedelta

from moorage.store.ledger import read_consumption
from tests.simulation.cluster import SimulatedBatchSystem, node
from tests.simulation.virtual_time import START, now
from tests.simulation.world import simulated

HOUR = 3600


async def consumed(world, *hours):
    """GPU hours, cents, and cents for idle time, between these hours of the clock."""
    times = [START + timedelta(hours=each) for each in hours]
    used = await world.store.database.read(read_consumption, world.caller.project.id, times, now())
    return (
        {user: [round(each, 1) for each in its] for user, its in used.gpu_hours.items()},
        {user: [round(each / 10_000) for each in its] for user, its in used.microdollars.items()},
        [round(each / 10_000) for each in used.idle_microdollars],
    )


@simulated
async def test_gpus_count_for_their_user_in_each_period_that_they_were_held(world):
    ann, bob = await world.add_users("ann", "bob")
    await world.add_fleet("lab", 3, cpus=8, gpus=4, blocks=4, placement="cluster")
    await world.submit("gang", f"sleep {1.5 * HOUR}", by=ann, nodes=2, resources={"gpu": 4})
    await world.submit("endless", "sleep 99999", by=bob, resources={"gpu": 2})
    await world.submit("no-gpu", "sleep 99999", fleets=["local"])
    await world.pass_time(2.5 * HOUR)
    await world.control.delete_runs(ann, ["gang"])

    by_hour = {"ann": [8, 4, 0, 0], "bob": [2, 2, 1, 0]}
    assert await consumed(world, 0, 1, 2, 3, 4) == (by_hour, {}, [0] * 4)
    assert await consumed(world, 1.25, 1.75) == ({"ann": [2], "bob": [1]}, {}, [0])
    assert await consumed(world, 3, 4) == await consumed(world, -2, -1) == ({}, {}, [0])
    await world.act_as("admin", "other")
    assert await consumed(world, 0, 4) == ({}, {}, [0])


@simulated
async def test_waiting_in_a_clusters_own_queue_is_not_use(world):
    cluster = await world.add_cluster(node("a", 2), kind=SimulatedBatchSystem)
    cluster.hold("a", 2)
    await world.submit("run", f"sleep {HOUR}", resources={"gpu": 2}, retry=True)
    await world.pass_time(HOUR / 2)
    assert (await world.record("run")).current[0].seat
    cluster.hold("a", 0)
    await world.pass_time(2 * HOUR)
    assert await consumed(world, 0, 0.5, 3) == ({"admin": [0, 2]}, {}, [0, 0])


@simulated
async def test_the_cost_of_each_period_adds_up_to_its_bill(world):
    await world.add_cloud(idle_duration="1h", blocks=2, instance_types=["large"])
    await world.submit("run", "sleep 7180")
    await world.pass_time(5 * HOUR)
    # Half of a $0.40 instance for two hours, and then all of it idle for one.
    assert await consumed(world, 0, 1, 2.5, 5) == ({}, {"admin": [20, 20, 0]}, [20, 40, 20])
