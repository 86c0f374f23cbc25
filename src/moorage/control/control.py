"""The parts of the control layer that routes and links share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self, TypeVar

from moorage.backends.executor import Launcher, Unreachable
from moorage.backends.provider import Provider
from moorage.control import runs
from moorage.control.admission import admit
from moorage.control.clock import Clock
from moorage.control.errors import NotFound
from moorage.control.meters import Meters
from moorage.control.policy import Policy
from moorage.control.predecessors import History, Outdated
from moorage.control.runs import Caller
from moorage.control.sessions import Sessions
from moorage.control.state import State
from moorage.control.traffic import Traffic
from moorage.control.vitals import Vitals
from moorage.control.writer import BACKENDS, Writer
from moorage.model.run import Run, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView
from moorage.spec.errors import did_you_mean, show
from moorage.store import queries
from moorage.store.queries import RunRecord
from moorage.store.space import Space
from moorage.store.store import Store

T = TypeVar("T")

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
    _amending: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from reading finished runs until they are changed, since no state guards those."""

    @classmethod
    async def load(cls, store: Store, clock: Clock, policy: Policy) -> Self:
        state = State(await store.database.read(queries.live_rows))
        space, meters = Space(store.folder, policy.min_free_disk), Meters()
        writer = Writer(state, store.database, clock, space, meters)
        traffic = Traffic(state, writer.bell, policy)
        sessions = Sessions(traffic, writer.bell)
        return cls(writer, store, policy, Vitals(), traffic, sessions, space, meters)

    @property
    def state(self) -> State:
        return self.writer.state

    def version_of(self, project_id: str) -> str:
        clusters = self.state.inventory.backends_of(project_id).clusters.values()
        seen = [(each.changes, each.fault) for each in clusters]
        return f"{self.store.database.epoch}-{self.writer.commits[project_id]}-{hash((*seen,)):x}"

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
        state = self.state
        run = state.runs.get(run_id) if run_id else state.run_named(project_id, name or "")
        # Earlier tries, and a sweep's finished members, are only in the database.
        is_whole = run and run.tries == 1 and not (run.is_sweep or run.is_held)
        if run and is_whole and run.project_id == project_id:
            fleet = state.fleets.get(run.fleet_id or "")
            return RunRecord(run, tuple(state.attempts_of(run)), fleet.name if fleet else None)
        if record := await read(queries.find_run, project_id, name=name, run_id=run_id):
            return record
        advice = (
            did_you_mean(name, await read(queries.recent_run_names, project_id)) if name else ""
        )
        raise NotFound(f"There is no run {show(run_id or name)}.{advice}")

    async def with_history(
        self, caller: Caller, spec: RunSpec, act: Callable[[History], Awaitable[T]]
    ) -> T:
        """Act on what the database has of the runs in `after`, afresh if one ends meanwhile."""
        read, names = self.store.database.read, spec.configuration.after or ()
        while True:
            latest = await read(queries.latest_named, caller.project.id, names) if names else {}
            is_lacking = any(name not in latest for name in names)
            recent = await read(queries.recent_run_names, caller.project.id) if is_lacking else ()
            try:
                return await act(History(latest, recent))
            except Outdated:
                await self.writer.until_idle()

    async def apply_run(
        self, caller: Caller, spec: RunSpec, *, seen: RunSpec | None, force: bool
    ) -> Run:
        async def apply(history: History) -> Run:
            admit(self.state, self.store.uploads, caller, spec, planning=False)
            return await self.writer.write(
                runs.apply, caller, spec, seen=seen, force=force, history=history
            )

        return await self.with_history(caller, spec, apply)

    async def retry_sweep(self, caller: Caller, name: str) -> Run:
        async def retry(history: History) -> Run:
            admit(self.state, self.store.uploads, caller, sweep.spec, planning=False)
            members = [each.run for each in undone]
            return await self.writer.write(runs.retry, caller, sweep, members, history)

        async with self._amending:
            sweep = (await self.find_run(caller, name=name)).run
            runs.check_may_retry(self.state, caller, sweep)
            statuses = (RunStatus.FAILED, RunStatus.TERMINATED)
            undone = await self.store.database.read(queries.members_of, sweep.id, statuses)
            return await self.with_history(caller, sweep.spec, retry)

    async def delete_runs(self, caller: Caller, names: Collection[str]) -> None:
        """Hide the runs that have had one of these names, and remove their output."""
        read = self.store.database.read
        async with self._amending:
            records = await read(queries.runs_named, caller.project.id, names)
            named = runs.deletable(self.state, caller, [record.run for record in records])
            chosen = {run.id: run for run in named}
            for sweep in (run for run in named if run.is_sweep):
                members = await read(queries.members_of, sweep.id)
                records += members
                chosen |= {member.run.id: member.run for member in members}
            await self.writer.write(runs.delete, caller, list(chosen.values()))
        attempts = {record.run.id: record.attempts for record in records}
        for run in chosen.values():
            for attempt in attempts[run.id]:
                await asyncio.to_thread(self.store.logs.remove, attempt.id)
