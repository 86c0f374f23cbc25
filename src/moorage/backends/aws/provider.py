"""AWS as a `Provider`."""

import asyncio
from collections.abc import Awaitable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from moorage.backends.aws.api import Ec2
from moorage.backends.aws.catalog import Shop
from moorage.backends.aws.disks import Disks
from moorage.backends.aws.machines import Machines
from moorage.backends.aws.settings import AwsSettings
from moorage.backends.provider import CloudDisk, CloudFault, DiskOrder, Machine, MachineOrder
from moorage.model.cloud import Catalog

T = TypeVar("T")

_PATIENCE_SECONDS = 120


class AwsProvider:
    """Making one does nothing yet. `cache` is a folder for the prices."""

    def __init__(self, settings: AwsSettings, installation_id: str, cache: Path) -> None:
        ec2 = Ec2(settings, installation_id)
        self._shop, self._machines, self._disks = Shop(ec2, cache), Machines(ec2), Disks(ec2)

    async def catalog(self) -> Catalog:
        return await _in_time(self._shop.catalog())

    async def launch(self, order: MachineOrder) -> Machine:
        return await _in_time(self._machines.launch(order))

    async def list_machines(self, region: str) -> Sequence[Machine]:
        return await _in_time(self._machines.find(region, {}))

    async def terminate(self, region: str, machine_id: str) -> None:
        await _in_time(self._machines.terminate(region, machine_id))

    async def tidy(self, region: str, groups_in_use: Collection[str]) -> None:
        await _in_time(self._machines.tidy(region, groups_in_use))

    async def provide_disk(self, order: DiskOrder) -> CloudDisk:
        return await _in_time(self._disks.provide(order))

    async def attach_disk(self, region: str, disk_id: str, machine_id: str) -> tuple[str, ...]:
        return await _in_time(self._disks.attach(region, disk_id, machine_id))

    async def detach_disk(self, region: str, disk_id: str, machine_id: str) -> None:
        await _in_time(self._disks.detach(region, disk_id, machine_id))

    async def delete_disk(self, region: str, token: str) -> None:
        await _in_time(self._disks.delete(region, token))


async def _in_time(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, _PATIENCE_SECONDS)
    except TimeoutError:
        raise CloudFault(f"AWS did not answer within {_PATIENCE_SECONDS}s.") from None
