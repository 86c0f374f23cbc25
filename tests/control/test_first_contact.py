import asyncio

import pytest

from moorage.control.main import first_contact
from moorage.placement.inventory import Condition
from tests.simulation.world import simulated


async def restart(world, hosts, silent):
    """How long the new server waits, and how many hosts it knows by then."""
    await world.start_server(local=False)
    names = world.add_machines("h", hosts)
    await world.apply_fleet("lab", names, settle_seconds=5)
    await world.crash_server()
    for number in silent:
        world.machines[names[number]].latency_seconds = lambda: 60
    await world.start_server(local=False, settle_seconds=0)
    clock = asyncio.get_running_loop().time
    began = clock()
    await first_contact(world.control)
    (pool,) = world.state.inventory.pools(world.caller.project.id)
    return clock() - began, pool.count(Condition.READY)


@pytest.mark.parametrize(("hosts", "silent"), [(3, ()), (40, (0, 20, 39))])
@simulated
async def test_it_serves_once_all_hosts_or_enough_have_answered(world, hosts, silent):
    waited, ready = await restart(world, hosts, silent)
    assert waited < 1
    assert ready >= min(hosts, 32)


@simulated
async def test_a_silent_host_holds_it_up_only_briefly(world):
    assert await restart(world, 3, [1]) == (pytest.approx(3), 2)
