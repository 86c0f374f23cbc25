"""The parts of the control layer that routes and links share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from moorage.backends.executor import Launcher, Unreachable
from moorage.backends.provider import Provider
from moorage.control import runs
from moorage.control.clock import Clock
from moorage.control.errors import NotFound
from moorage.control.meters import Meters
from moorage.control.policy import Policy
from moorage.control.runs import Caller
from moorage.control.sessions import Sessions
from moorage.control.state import State
from moorage.control.traffic import Traffic
from moorage.control.vitals import Vitals
from moorage.control.writer import BACKENDS, Writer
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView
from moorage.spec.errors import did_you_mean, show
from moorage.store import queries
from moorage.store.queries import RunRecord
from moorage.store.space import Space
from moorage.store.store import Store

_LOOK_SECONDS = 5
_FIRST_OFFERS_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Control:
    writer: Writer
    store: Store
    policy: Policy
    vitals: Vitals
    traffic: Traffic
    sessions: Sessions
    space: Space
    meters: Meters
    providers: dict[CloudView, Provider] = field(default_factory=dict)
    connections: dict[Launcher, str] = field(default_factory=dict)
    """Those that are open, each with its instance's id or its cluster's name."""
    lookouts: dict[ClusterView, Callable[[], Awaitable[None]]] = field(default_factory=dict)
    """What brings the view of a cluster up to date, where that must be asked for."""

    @classmethod
    async def load(cls, store: Store, clock: Clock, policy: Policy) -> Self:
        state = State(await store.database.read(queries.live_rows))
        space, meters = Space(store.folder, policy.min_free_disk), Meters()
        store.uploads.space = space
        writer = Writer(state, store.database, clock, space, meters)
        traffic = Traffic(state, writer.bell, policy)
        sessions = Sessions(traffic, writer.bell)
        return cls(writer, store, policy, Vitals(), traffic, sessions, space, meters)

    @property
    def state(self) -> State:
        return self.writer.state

    async def refresh_offers(self, project_id: str, backends: Collection[str] | None) -> None:
        """Before a decision or a listing. What doesn't answer soon is judged by what we know."""
        own = self.state.inventory.backends_of(project_id)
        looks = [
            look
            for view, look in self.lookouts.items()
            if view.region in own.clusters and (backends is None or view.backend in backends)
        ]
        clouds = own.clouds.values()
        unheard = [each for each in clouds if backends is None or each.backend in backends]
        with suppress(TimeoutError, Unreachable):
            async with asyncio.timeout(_LOOK_SECONDS):
                await asyncio.gather(*(look() for look in looks))
        with self.writer.bell.listen(BACKENDS) as changes, suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_OFFERS_SECONDS):
                while not all(cloud.catalog or cloud.fault for cloud in unheard):
                    await changes.wait()

    async def find_run(
        self, caller: Caller, *, name: str | None = None, run_id: str | None = None
    ) -> RunRecord:
        read, project_id = self.store.database.read, caller.project.id
        if record := await read(queries.find_run, project_id, name=name, run_id=run_id):
            return record
        advice = (
            did_you_mean(name, await read(queries.recent_run_names, project_id)) if name else ""
        )
        raise NotFound(f"There is no run {show(run_id or name)}.{advice}")

    async def delete_runs(self, caller: Caller, names: Collection[str]) -> None:
        """Hide the runs that have had one of these names, and remove their output."""
        records = await self.store.database.read(queries.runs_named, caller.project.id, names)
        chosen = runs.deletable(self.state, caller, [record.run for record in records])
        await self.writer.write(runs.delete, caller, chosen)
        attempts = {record.run.id: record.attempts for record in records}
        for run in chosen:
            for attempt in attempts[run.id]:
                await asyncio.to_thread(self.store.logs.remove, attempt.id)
