"""What every `Provider` does."""

import asyncio
import functools
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from moorage.backends.provider import CloudRefusal, Phase
from moorage.model.hardware import GIB
from tests.backends.aws.orders import disk_beside, new_key, order_from, provider_on
from tests.simulation.cloud import SimulatedCloud


@pytest.fixture(params=["on_moto", "on_simulated_cloud"])
def provider_for(request):
    """Given an installation's id, makes a provider. All that it makes share one new account.

    Each parameter names such a fixture.
    """
    return request.getfixturevalue(request.param)


@pytest.fixture
def on_moto(ec2, tmp_path):
    return functools.partial(provider_on, ec2, tmp_path, regions=["us-east-1"])


@pytest.fixture
def on_simulated_cloud():
    cloud = SimulatedCloud({}, lambda: datetime.now(UTC), time_scale=0.001)
    return cloud.provider


@pytest.fixture
def provider(provider_for):
    return provider_for("ours")


@pytest.fixture
async def order(provider):
    return order_from(await provider.catalog())


async def reach(provider, order, phase):
    """Wait until the order's machine is listed in the phase, and has an address if it is alive."""
    async with asyncio.timeout(600):
        while True:
            for each in await provider.list_machines(order.offer.region):
                is_there = each.address or phase is not Phase.ALIVE
                if (each.token, each.phase) == (order.token, phase) and is_there:
                    return each
            await asyncio.sleep(0.05)


async def test_offers_are_in_known_zones_and_stay_the_same_object(provider):
    first, second = await provider.catalog(), await provider.catalog()
    assert first.offers
    assert all(first.zones[offer.region] for offer in first.offers)
    assert second.offers is first.offers


async def test_a_token_makes_one_machine_and_its_end_is_listed(provider_for, provider, order):
    region = order.offer.region
    launched = await provider.launch(order)
    machine = await reach(provider, order, Phase.ALIVE)
    assert (machine.id, machine.token, machine.user) == (launched.id, order.token, launched.user)

    restarted = provider_for("ours")
    assert (await restarted.launch(replace(order, host_key=new_key()))).id == machine.id
    for _ in range(2):
        await restarted.terminate(region, machine.id)
    assert not (await reach(provider, order, Phase.GONE)).was_interrupted
    assert (await restarted.launch(order)).id == machine.id
    assert [each.phase for each in await provider.list_machines(region)] == [Phase.GONE]


async def test_what_another_installation_made_is_left_alone(provider_for, provider, order):
    region, other, disk = order.offer.region, provider_for("theirs"), disk_beside(order)
    machine = await provider.launch(replace(order, group="gang"))
    made = await provider.provide_disk(disk)
    await reach(provider, order, Phase.ALIVE)

    assert list(await other.list_machines(region)) == []
    await other.terminate(region, machine.id)
    await other.tidy(region, ())
    await other.delete_disk(region, disk.token)
    assert [each.phase for each in await provider.list_machines(region)] == [Phase.ALIVE]
    assert await provider.provide_disk(disk) == made


async def test_a_disk_moves_between_machines_and_each_call_can_be_repeated(provider, order):
    region, orders = order.offer.region, (order, replace(order, token="second"))
    first, second = [(await provider.launch(each)).id for each in orders]
    for each in orders:
        await reach(provider, each, Phase.ALIVE)
    wanted = disk_beside(order)
    disk = await provider.provide_disk(wanted)
    assert (disk.zone, disk.size_bytes) == (order.zone, 10 * GIB)
    assert await provider.provide_disk(wanted) == disk

    paths = await provider.attach_disk(region, disk.id, first)
    assert paths
    assert await provider.attach_disk(region, disk.id, first) == paths
    await provider.detach_disk(region, disk.id, second)
    with pytest.raises(CloudRefusal, match=first):
        await provider.attach_disk(region, disk.id, second)
    for _ in range(2):
        await provider.detach_disk(region, disk.id, first)
    await provider.attach_disk(region, disk.id, second)

    await provider.terminate(region, second)
    await reach(provider, orders[1], Phase.GONE)
    await provider.detach_disk(region, disk.id, second)
    adoption = disk_beside(order, zone=None, size_bytes=None, adopted_id=disk.id)
    await provider.delete_disk(region, adoption.token)
    assert await provider.provide_disk(adoption) == disk
    for _ in range(2):
        await provider.delete_disk(region, wanted.token)
    with pytest.raises(CloudRefusal, match=disk.id):
        await provider.provide_disk(adoption)
