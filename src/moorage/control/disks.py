"""Keeping each of a cloud's volumes attached to the machine of the job that has it, or to none."""

import asyncio
import logging
from contextlib import suppress

from moorage.backends.provider import CloudFault, CloudRefusal, DiskOrder, Provider
from moorage.control import lifecycle, volumes
from moorage.control.control import Control
from moorage.control.tasks import tend_each
from moorage.control.writer import VOLUMES
from moorage.model.attempt import AttemptReason
from moorage.model.hardware import GIB
from moorage.model.units import duration
from moorage.model.volume import Disk, Volume, VolumeStatus
from moorage.placement.clouds import CloudView
from moorage.spec.volume import CloudVolume
from moorage.store.errors import StoreError

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 10


async def keep_disks(cloud: CloudView, control: Control) -> None:
    def theirs() -> dict[str, Volume]:
        every = (each for known in control.state.volumes.values() for each in known.values())
        return {each.id: each for each in every if volumes.cloud_of(control.state, each) is cloud}

    async def keep(volume_id: str) -> None:
        with control.writer.bell.listen(VOLUMES) as changes:
            while volume := theirs().get(volume_id):
                if await _try_step(volume, control.providers[cloud], control):
                    await changes.wait()
                else:
                    await asyncio.sleep(_RETRY_SECONDS)

    with control.writer.bell.listen(VOLUMES) as arrivals:
        await tend_each(arrivals, theirs, keep)


async def _try_step(volume: Volume, provider: Provider, control: Control) -> bool:
    try:
        await _step(volume, provider, control)
    except CloudFault as fault:
        with suppress(StoreError):
            await control.writer.write(volumes.stalled, volume, str(fault))
            await _end_long_wait(volume, control, str(fault))
    except StoreError:
        pass
    except Exception:
        logger.exception("Volume %s could not be looked after", volume.name)
    else:
        return True
    return False


async def _end_long_wait(volume: Volume, control: Control, fault: str) -> None:
    """The machine of a job that waits for the volume is being paid for."""
    holder, limit = control.state.holder_of(volume), control.policy.boot_timeout
    if holder and holder.seat and not holder.reason and not (volume.disk and volume.disk.devices):
        waited = control.writer.clock.now() - holder.seat.taken_at
        if waited.total_seconds() >= limit:
            message = f'Volume "{volume.name}" was not attached in {duration(limit)}: {fault}'
            reason = AttemptReason.VOLUME_ERROR
            await control.writer.write(lifecycle.stop_attempt, holder.id, reason, message)


async def _step(volume: Volume, provider: Provider, control: Control) -> None:
    write, disk, region = control.writer.write, volume.disk, volume.configuration.region
    holder, wanted = control.state.holder_of(volume), volumes.machine_for(control.state, volume)
    # A step that is tried again commits nothing, so no commit would stop a replaced server.
    confirm_lead = control.store.database.confirm_lead

    if disk and disk.machine_id not in (None, wanted):
        assert disk.machine_id is not None
        if await write(volumes.withdraw_disk, volume, disk.machine_id):
            await confirm_lead()
            await provider.detach_disk(region, disk.id, disk.machine_id)
            await write(volumes.disk_changed, volume, machine_id=None)
    elif volume.status is VolumeStatus.SUBMITTED:
        await confirm_lead()
        await _provide(volume, provider, control)
    elif volume.status is VolumeStatus.DELETING:
        if not volume.is_adopted:
            await provider.delete_disk(region, volume.id)
        await write(volumes.deleted, volume)
    elif disk and holder and wanted and not disk.devices and holder.reason is None:
        await write(volumes.disk_changed, volume, machine_id=wanted)
        await confirm_lead()
        try:
            devices = await provider.attach_disk(region, disk.id, wanted)
        except CloudRefusal as refusal:
            message = f'Volume "{volume.name}" could not be attached: {refusal}'
            await write(lifecycle.stop_attempt, holder.id, AttemptReason.VOLUME_ERROR, message)
        else:
            await write(volumes.disk_changed, volume, devices=devices)


async def _provide(volume: Volume, provider: Provider, control: Control) -> None:
    wanted = volume.configuration
    assert isinstance(wanted, CloudVolume)
    size_bytes = None if volume.is_adopted else round((wanted.size or 0) * GIB)
    where = (wanted.region, wanted.availability_zone)
    order = DiskOrder(
        volume.id, volume.name, *where, size_bytes, wanted.volume_id, wanted.tags or {}
    )
    try:
        given = await provider.provide_disk(order)
    except CloudRefusal as refusal:
        await control.writer.write(volumes.provided, volume, None, str(refusal))
    else:
        disk = Disk(given.id, given.zone, is_blank=not volume.is_adopted)
        await control.writer.write(volumes.provided, volume, given.size_bytes, None, disk)
