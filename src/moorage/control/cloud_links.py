"""Keeping in touch with a cloud: its offers current, and its machines in step with our rows."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from moorage.backends.provider import CloudFault, Machine, Phase, Provider
from moorage.control import rentals
from moorage.control.control import Control
from moorage.control.renter import Renter, login_for
from moorage.control.tasks import tend_each
from moorage.control.writer import BACKENDS, RENTALS
from moorage.model.fleet import Instance
from moorage.placement.clouds import CloudView
from moorage.store.errors import StoreError

logger = logging.getLogger(__name__)

_CATALOG_SECONDS = 600
_CATALOG_RETRY_SECONDS = 30
_CLOSE_WATCH_SECONDS = 2
_TROUBLED_WATCH_SECONDS = 10
_LOOSE_WATCH_SECONDS = 60
_SWEEP_SECONDS = 600
# A cloud's listings lag, so one that lacks a machine proves nothing.
_MISSING_SECONDS = 300
_INSTANT = 0.001


class CloudLink:
    def __init__(self, view: CloudView, control: Control) -> None:
        self._backend = view.backend
        self._control = control
        self._provider = control.providers[view]
        self._view = view
        self._known_regions: dict[str, None] = {}

    async def run(self) -> None:
        control, bell = self._control, self._control.writer.bell
        with bell.listen(RENTALS) as arrivals, bell.listen(RENTALS, BACKENDS) as regions:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_catalog())
                tasks.create_task(tend_each(regions, self._regions, self._watch))
                await tend_each(
                    arrivals,
                    lambda: (instance.id for instance in self._instances()),
                    lambda instance_id: Renter(instance_id, self._provider, control).run(),
                )

    def _instances(self) -> list[Instance]:
        state = self._control.state
        return [each for each in state.rentals.values() if state.cloud_of(each) is self._view]

    def _regions(self) -> list[str]:
        """Only ever more, so that none is watched twice."""
        self._known_regions |= dict.fromkeys(self._view.catalog.zones if self._view.catalog else ())
        self._known_regions |= dict.fromkeys(each.listing.region for each in self._instances())
        return list(self._known_regions)

    async def _keep_catalog(self) -> None:
        while True:
            try:
                self._view.put(await self._provider.catalog())
            except CloudFault as fault:
                if str(fault) != self._view.fault:
                    logger.warning("%s: %s", self._backend, fault)
                self._view.fault = str(fault)
            except Exception:
                logger.exception("The offers of %s could not be read", self._backend)
                self._view.fault = "Its offers could not be read. See the server's log."
            self._control.writer.reconsider()
            self._control.writer.bell.ring(BACKENDS)
            await asyncio.sleep(_CATALOG_RETRY_SECONDS if self._view.fault else _CATALOG_SECONDS)

    async def _watch(self, region: str) -> None:
        await _RegionWatch(region, self._instances, self._provider, self._control).run()


class _RegionWatch:
    """One listing serves all the instances of a region."""

    def __init__(
        self,
        region: str,
        instances: Callable[[], list[Instance]],
        provider: Provider,
        control: Control,
    ) -> None:
        self._region = region
        self._all_instances = instances
        self._provider = provider
        self._control = control
        self._time = asyncio.get_running_loop().time
        self._missing_since: dict[str, float] = {}
        self._tidied_at = -math.inf
        self._groups: set[str] = set()
        self._fault: str | None = None

    async def run(self) -> None:
        with self._control.writer.bell.listen(RENTALS) as changes:
            while True:
                try:
                    await self._look()
                except StoreError:
                    self._fault = "The server can't save what the cloud says."
                except Exception:
                    logger.exception("The machines in %s could not be looked after", self._region)
                looked_at = self._time()
                while (left := looked_at + self._pause_seconds() - self._time()) > _INSTANT:
                    await changes.wait(left)

    def _instances(self) -> list[Instance]:
        return [each for each in self._all_instances() if each.listing.region == self._region]

    def _pause_seconds(self) -> float:
        instances = self._instances()
        if any(not each.route or each.is_being_returned for each in instances):
            return _TROUBLED_WATCH_SECONDS if self._fault else _CLOSE_WATCH_SECONDS
        # If a spot machine goes without a word, SSH takes half a minute to notice.
        if any(each.fault or each.listing.is_spot for each in instances):
            return _TROUBLED_WATCH_SECONDS
        return _LOOSE_WATCH_SECONDS if instances else _SWEEP_SECONDS

    async def _look(self) -> None:
        write = self._control.writer.write
        fault: str | None = None
        try:
            machines = await self._provider.list_machines(self._region)
        except CloudFault as error:
            machines, fault = (), str(error)
            self._missing_since.clear()
        else:
            # Another project's settings may name the same account, and so list its machines too.
            known = {instance.id for instance in self._instances()}
            if ours := [machine for machine in machines if machine.token in known]:
                await write(rentals.seen, ours, login_for(self._control))
            if missing := self._long_missing({machine.token for machine in machines}):
                await write(rentals.missed, missing)
        if fault or self._fault:
            leaving = [instance.id for instance in self._instances() if instance.is_being_returned]
            await write(rentals.stalled, leaving, fault)
        self._fault = fault
        if fault is None:
            await self._sweep(machines)

    async def _sweep(self, machines: Sequence[Machine]) -> None:
        """What can't be deleted holds up nothing else."""
        # A row is committed before its launch, so a machine without one has been given up.
        for machine in machines:
            if machine.token not in self._control.state.rentals and machine.phase is not Phase.GONE:
                await self._control.store.database.confirm_lead()
                logger.warning("Terminating %s, which no instance accounts for", machine.id)
                with self._logging_faults():
                    await self._provider.terminate(self._region, machine.id)
        await self._tidy()

    @contextmanager
    def _logging_faults(self) -> Iterator[None]:
        try:
            yield
        except CloudFault as fault:
            logger.warning("The sweep of %s left something behind: %s", self._region, fault)

    def _long_missing(self, listed: set[str]) -> list[str]:
        absent = (
            each.id
            for each in self._instances()
            if each.id not in listed
            and each.rental
            and (each.rental.machine_id or each.is_being_returned)
        )
        now = self._time()
        self._missing_since = {each: self._missing_since.get(each, now) for each in absent}
        return [
            each for each, since in self._missing_since.items() if now - since >= _MISSING_SECONDS
        ]

    async def _tidy(self) -> None:
        rented = self._control.state.rentals.values()
        here = (each.rental for each in rented if each.listing.region == self._region)
        groups = {rental.group for rental in here if rental and rental.group}
        if self._groups - groups or self._time() - self._tidied_at >= _SWEEP_SECONDS:
            await self._control.store.database.confirm_lead()
            with self._logging_faults():
                await self._provider.tidy(self._region, groups)
            self._tidied_at = self._time()
        self._groups = groups
