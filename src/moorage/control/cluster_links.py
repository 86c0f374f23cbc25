"""Keeping a connection to a cluster: its view current, and a driver on every attempt there."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, aclosing, suppress

from moorage.backends.cluster import Cluster, NodeNews, VolumeOrder, VolumeRefused
from moorage.backends.executor import Unreachable
from moorage.control import lifecycle, pods, volumes
from moorage.control.control import Control
from moorage.control.driver import Driver, end_stray, raise_when_broken
from moorage.control.tasks import apart, despite_outages, first_error, log_fault, tend_each
from moorage.control.writer import BACKENDS, NEW_INSTANCE, VOLUMES
from moorage.model.attempt import Attempt, AttemptReason
from moorage.model.hardware import GIB
from moorage.model.units import sentence_case
from moorage.model.volume import Site, Volume, VolumeStatus
from moorage.placement.cluster_survey import ClusterSurvey, Holdup
from moorage.placement.clusters import ClusterView
from moorage.placement.queue import Ticket
from moorage.spec.volume import KubernetesVolume
from moorage.store.errors import StoreError

ConnectCluster = Callable[[], AbstractAsyncContextManager[Cluster]]

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5
_VOLUME_RETRY_SECONDS = 30
_LOOK_SECONDS = 30


class ClusterLink:
    def __init__(self, view: ClusterView, connect: ConnectCluster, control: Control) -> None:
        self._view = view
        self._connect = connect
        self._control = control
        self._state = control.state
        self._write = control.writer.write
        self._pause_seconds = _FIRST_PAUSE_SECONDS
        self._down_since: float | None = None

    async def run(self) -> None:
        while True:
            try:
                await self._connect_and_serve()
            except Exception as error:
                log_fault(logger, f"The link to {self._view.name} failed", error)
            await asyncio.sleep(self._pause_seconds)
            self._pause_seconds = min(self._pause_seconds * 2, _LONGEST_PAUSE_SECONDS)

    async def _connect_and_serve(self) -> None:
        failure = None
        try:
            await apart(self._serve())
        except* Unreachable as errors:
            failure = first_error(errors)
        if failure:
            await self._report_down(str(failure))

    async def _serve(self) -> None:
        async with (
            self._connect() as cluster,
            aclosing(cluster.watch_nodes()) as updates,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(raise_when_broken(cluster.executor, self._view.name, self._control))
            # Listed before any driver starts, so that no new attempt can pass for a stray.
            found = await cluster.executor.list_attempts()
            # Two clusters of the settings may be the same one, and find each other's attempts.
            wanted = {attempt.id for attempt in self._state.attempts_on_clusters()}
            if strays := sorted(found - wanted):
                await self._control.store.database.confirm_lead()
            for stray in strays:
                tasks.create_task(end_stray(cluster.executor, stray))
            # Drivers come after the first picture, in which they look up their nodes.
            self._take_in(await anext(updates))
            self._pause_seconds, self._down_since = _FIRST_PAUSE_SECONDS, None
            tasks.create_task(self._drive_attempts(cluster))
            tasks.create_task(self._keep_volumes(cluster))
            if self._view.is_batch:
                tasks.create_task(self._look_when_needed(cluster))
            await self._ask_again(lambda ticket, awaits_room: self._seems_to_fit(ticket))
            async for news in updates:
                await self._act_on(news)

    async def _look_when_needed(self, cluster: Cluster) -> None:
        """Each question loads its controller, so we ask only for a plan, or while runs wait."""

        async def look() -> None:
            if news := await cluster.look_again():
                await self._act_on(news)

        self._control.lookouts[self._view] = look
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                tickets = (line[0] for line in self._state.queue.lines.values())
                holdups = filter(None, map(self._control.writer.cycle.holdup, tickets))
                findings = (f for each in holdups for fleet in each.fleets for f in fleet.findings)
                if any(
                    f.cluster is self._view and f.holdup is not Holdup.EXCLUDED for f in findings
                ):
                    await look()
        finally:
            del self._control.lookouts[self._view]

    async def _act_on(self, news: NodeNews) -> None:
        self._take_in(news)
        await self._ask_again(
            lambda ticket, awaits_room: awaits_room and self._seems_to_fit(ticket)
        )

    def _take_in(self, news: NodeNews) -> None:
        view = self._view
        view.remove(list(view.nodes) if news.is_whole else news.removed)
        for node in news.changed:
            view.put(node)
        view.is_known, view.fault = True, None
        view.sees_nodes, view.limitation = news.sees_nodes, news.limitation
        view.lacking = news.lacking
        self._control.writer.reconsider()
        self._control.writer.bell.ring(BACKENDS)

    async def _report_down(self, fault: str) -> None:
        now = asyncio.get_running_loop().time()
        self._down_since = now if self._down_since is None else self._down_since
        if fault != self._view.fault:
            logger.warning("%s: %s", sentence_case(self._view.name), fault)
        self._view.fault = fault
        self._control.writer.reconsider()
        self._control.writer.bell.ring(BACKENDS)
        # Pods outlive their API server, so only those that nobody wants any more are given up on.
        if now - self._down_since >= self._control.policy.host_grace_period:
            for attempt in self._attempts():
                if attempt.reason:
                    await self._write(
                        lifecycle.attempt_lost, attempt.id, AttemptReason.UNREACHABLE, fault
                    )

    async def _drive_attempts(self, cluster: Cluster) -> None:
        async def drive(driver: Driver) -> None:
            if driver.may_launch:
                # Kubernetes checks no epoch, and would run again what a successor has removed.
                await despite_outages(self._control.store.database.confirm_lead)
            await driver.run()
            if driver.has_seen_start:
                # What it has given back may be what a quota, which we can't see, was short of.
                await self._ask_again(lambda ticket, awaits_room: not awaits_room)

        with self._control.writer.bell.listen(NEW_INSTANCE) as arrivals:
            await tend_each(
                arrivals,
                lambda: (attempt.id for attempt in self._attempts()),
                lambda attempt_id: drive(Driver(attempt_id, cluster.executor, self._control)),
            )

    def _attempts(self) -> list[Attempt]:
        return [
            a
            for a in self._state.attempts_on_clusters()
            if a.seat and a.seat.listing.region == self._view.region
        ]

    async def _ask_again(self, is_worth_it: Callable[[Ticket, bool], bool]) -> None:
        """Only until one is submitted: what its pods change brings on the next."""
        lines = self._state.queue.lines
        for ticket in sorted((line[0] for line in lines.values()), key=Ticket.turn):
            for refusal in ticket.request.refusals:
                if refusal.place == self._view.name and is_worth_it(ticket, refusal.awaits_room):
                    await self._write(pods.ask_again, ticket.run_id, refusal.place)
                    if all(
                        each.id != ticket.id for each in self._state.queue.of_run(ticket.run_id)
                    ):
                        return

    def _seems_to_fit(self, ticket: Ticket) -> bool:
        fleets = (f for f in self._state.fleets_of(ticket.request.project_id) if f.is_elastic)
        surveys = (ClusterSurvey(self._view, fleet, ticket.request) for fleet in fleets)
        return any(not survey.exclusion and survey.seems_to_fit for survey in surveys)

    async def _keep_volumes(self, cluster: Cluster) -> None:
        with self._control.writer.bell.listen(VOLUMES) as changes:
            while True:
                for volume in [v for each in self._state.volumes.values() for v in each.values()]:
                    if volume.site == Site(self._view.backend, self._view.region):
                        with suppress(StoreError):  # The cluster's jobs must not be cut off.
                            await self._settle(volume, cluster)
                await changes.wait(_VOLUME_RETRY_SECONDS)

    async def _settle(self, volume: Volume, cluster: Cluster) -> None:
        wanted = volume.configuration
        assert isinstance(wanted, KubernetesVolume)
        size_bytes = None if volume.is_adopted else round((wanted.size or 0) * GIB)
        order = VolumeOrder(
            volume.backend_name, size_bytes, wanted.storage_class_name, wanted.access_modes
        )
        try:
            if volume.status is VolumeStatus.SUBMITTED:
                await self._control.store.database.confirm_lead()
                await self._write(
                    volumes.provided, volume, await cluster.provide_volume(order), None
                )
            elif volume.status is VolumeStatus.DELETING:
                await cluster.delete_volume(volume.backend_name)
                await self._write(volumes.deleted, volume)
        except VolumeRefused as refusal:
            await self._write(volumes.provided, volume, None, str(refusal))
        except Unreachable as error:
            # It may be only a right that is missing, which must not cut off the cluster's jobs.
            await self._write(volumes.stalled, volume, str(error))
