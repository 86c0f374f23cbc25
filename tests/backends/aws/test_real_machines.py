"""Launches that boot real hosts."""

import asyncio
from dataclasses import replace

from moorage.backends.executor import SshLogin
from moorage.backends.hosts.ssh import connect_ssh
from moorage.backends.provider import Phase
from tests.backends.aws.orders import disk_beside, order_from, provider_on
from tests.support.shell import until


async def test_a_machine_is_the_host_that_was_ordered(rough_aws, tmp_path):
    provider = provider_on(rough_aws, tmp_path)
    order = order_from(await provider.catalog(), "g5.xlarge")
    machine = await provider.launch(order)
    rough_aws.exec(machine.id, "true")

    key = order.host_key
    login = SshLogin(machine.address, 22, machine.user, key.private, key.public)
    async with connect_ssh([login], "ours") as executor:
        hardware = await executor.describe()
    assert tuple(gpu.model for gpu in hardware.gpus) == order.offer.size.gpus
    assert hardware.engine_fault is None


async def test_a_disk_keeps_its_data_from_one_machine_to_the_next(rough_aws, tmp_path):
    rough_aws.has_docker = False
    provider = provider_on(rough_aws, tmp_path)
    order = order_from(await provider.catalog())
    region, disk = order.offer.region, await provider.provide_disk(disk_beside(order))
    first, second = await asyncio.gather(*(provider.launch(replace(order, token=t)) for t in "ab"))

    path, *_ = await provider.attach_disk(region, disk.id, first.id)
    rough_aws.exec(first.id, "sh", "-c", 'echo kept | dd of="$0" conv=fsync', path)
    await provider.terminate(region, first.id)
    path, *_ = await provider.attach_disk(region, disk.id, second.id)
    assert rough_aws.exec(second.id, "head", "-c5", path) == "kept\n"
    await provider.detach_disk(region, disk.id, second.id)
    assert rough_aws.exec(second.id, "ls", "/dev/disk/by-id") == ""


async def test_an_abandoned_machine_terminates_itself(rough_aws, tmp_path):
    rough_aws.has_docker = False
    provider = provider_on(rough_aws, tmp_path)
    order = order_from(await provider.catalog(), abandoned_after_seconds=1)
    await provider.launch(order)
    until(lambda: not rough_aws.alive())
    (machine,) = await provider.list_machines(order.offer.region)
    assert machine.phase is Phase.GONE
    assert machine.reason.startswith("Client.InstanceInitiatedShutdown")
