"""One instance in a cloud: launching it, waiting for it to answer, and terminating it."""

import asyncio
import logging
import math
from contextlib import suppress

from moorage.backends.provider import CloudFault, CloudRefusal, Machine, MachineOrder, Provider
from moorage.control import rentals
from moorage.control.control import Control
from moorage.control.keys import key_pair
from moorage.model.cloud import CloudOffer, MachineSize
from moorage.model.fleet import Hop, Instance
from moorage.model.units import duration
from moorage.store.errors import StoreError

logger = logging.getLogger(__name__)

_SSH_PORT = 22
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_INQUIRY_SECONDS = 10
_WATCHDOG_SLACK_SECONDS = 300
# A cloud that has yet to list a machine may take no notice of being told to terminate it.
_TERMINATE_AGAIN_SECONDS = 60


def login_for(control: Control) -> rentals.Login:
    """Both keys are ours, so the host's is pinned before the first connection."""
    vault = control.store.vault

    def login(machine: Machine) -> Hop:
        sealed_key = vault.seal(key_pair(f"login to {machine.token}", vault).private)
        host_key = key_pair(f"host key of {machine.token}", vault).public
        return Hop(machine.address or "", _SSH_PORT, machine.user, sealed_key, host_key)

    return login


async def inquire_about(instance: Instance, control: Control) -> None:
    """A job sees a spot machine's shutdown as its own failure. Only the cloud knows better."""
    if cloud := control.state.cloud_of(instance):
        provider = control.providers[cloud]
        with suppress(CloudFault, TimeoutError):
            async with asyncio.timeout(_INQUIRY_SECONDS):
                machines = await provider.list_machines(instance.listing.region)
            its = [machine for machine in machines if machine.token == instance.id]
            await control.writer.write(rentals.seen, its, login_for(control))


async def look_after_without_cloud(instance_id: str, control: Control) -> None:
    """Its project has lost the backend. Once we let go of it, only its watchdog can end it."""
    state, write, patience = control.state, control.writer.write, control.policy.abandoned_after
    cause = f"{state.rentals[instance_id].listing.backend} is no longer in the server's settings."
    otherwise = f", or the machine ends itself within {duration(patience)}" if patience else ""
    with control.writer.bell.listen(instance_id) as changes:
        while instance := state.rentals.get(instance_id):
            try:
                if instance.is_being_returned:
                    await write(rentals.stalled, [instance_id], f"{cause} Put it back{otherwise}.")
                    if patience is None:
                        return
                    await asyncio.sleep(patience + _WATCHDOG_SLACK_SECONDS)
                    await write(rentals.missed, [instance_id])
                elif instance.is_booting:
                    await write(rentals.never_answered, instance_id, cause)
                else:
                    await changes.wait()
            except StoreError:
                await asyncio.sleep(_LONGEST_PAUSE_SECONDS)


class Renter:
    """Every step may be repeated, so it can take over at any point from one that died."""

    def __init__(self, instance_id: str, provider: Provider, control: Control) -> None:
        self._id = instance_id
        self._provider = provider
        self._control = control
        self._write = control.writer.write
        self._time = asyncio.get_running_loop().time
        # From now, and not from the launch: it can't answer a server that is down.
        self._boot_deadline = self._time() + control.policy.boot_timeout
        self._terminated_at = -math.inf

    async def run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        with self._control.writer.bell.listen(self._id) as changes:
            while instance := self._control.state.rentals.get(self._id):
                if await self._try_step(instance):
                    pause = _FIRST_PAUSE_SECONDS
                    await changes.wait(self._patience_seconds(instance))
                else:
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _patience_seconds(self, instance: Instance) -> float | None:
        if instance.is_being_returned:
            return _TERMINATE_AGAIN_SECONDS
        return self._boot_deadline - self._time() if instance.is_booting else None

    async def _try_step(self, instance: Instance) -> bool:
        try:
            await self._step(instance)
        except CloudFault as fault:
            with suppress(StoreError):
                await self._write(rentals.stalled, [self._id], str(fault))
        except StoreError:
            pass
        except Exception:
            logger.exception("Instance %s could not be looked after", instance.name)
        else:
            return True
        return False

    async def _step(self, instance: Instance) -> None:
        assert instance.rental is not None
        machine_id = instance.rental.machine_id
        if instance.is_being_returned:
            # Without an id, the region's listing finds it or gives it up.
            if machine_id and self._time() - self._terminated_at >= _TERMINATE_AGAIN_SECONDS:
                await self._provider.terminate(instance.listing.region, machine_id)
                await self._write(rentals.stalled, [self._id], None)
                self._terminated_at = self._time()
        elif instance.is_booting and self._time() >= self._boot_deadline:
            limit = duration(self._control.policy.boot_timeout)
            cause = instance.rental.fault or instance.fault or "It got no address."
            await self._write(
                rentals.never_answered, self._id, f"It was not ready in {limit}. {cause}"
            )
        elif machine_id is None:
            await self._control.store.database.confirm_lead()
            await self._launch(instance)

    async def _launch(self, instance: Instance) -> None:
        try:
            machine = await self._provider.launch(self._order(instance))
        except CloudRefusal as refusal:
            await self._write(rentals.refused, self._id, str(refusal), refusal.scope)
        else:
            await self._write(rentals.seen, [machine], login_for(self._control))

    def _order(self, instance: Instance) -> MachineOrder:
        listing, rental, sold = instance.listing, instance.rental, instance.hardware
        assert rental is not None
        assert sold is not None
        size, vault = MachineSize.of(sold), self._control.store.vault
        price = listing.price_microdollars
        return MachineOrder(
            token=instance.id,
            name=instance.name,
            offer=CloudOffer(listing.region, listing.instance_type, size, listing.is_spot, price),
            zone=listing.zone,
            disk_bytes=sold.disk_bytes,
            login_key=key_pair(f"login to {instance.id}", vault).public,
            host_key=key_pair(f"host key of {instance.id}", vault),
            abandoned_after_seconds=self._control.policy.abandoned_after,
            group=rental.group,
            reservation=listing.reservation,
            tags=rental.tags,
        )
