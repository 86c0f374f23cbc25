"""The one way that anything changes."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Concatenate, ParamSpec, TypeVar

from moorage.control.access import ACCESS
from moorage.control.bell import Bell, Listener
from moorage.control.clock import Clock
from moorage.control.cycle import advance
from moorage.control.meters import Meters
from moorage.control.notices import give_notice
from moorage.control.state import State
from moorage.control.tasks import log_fault
from moorage.control.transaction import Transaction, net
from moorage.model.account import Member, User
from moorage.model.attempt import Attempt
from moorage.model.change import Change, Row
from moorage.model.fleet import Instance
from moorage.model.run import Run
from moorage.model.volume import Volume
from moorage.model.webhook import Notice, Webhook
from moorage.placement.cycle import Cycle
from moorage.store.database import Database
from moorage.store.errors import StoreError
from moorage.store.space import Space

P = ParamSpec("P")
T = TypeVar("T")
Order = tuple[Callable[[Transaction], Any], asyncio.Future[Any]]

logger = logging.getLogger(__name__)

NEW_INSTANCE = "new instance"
NEW_SERVICE = "new service"
NEW_DEV_ENVIRONMENT = "new dev environment"
NEW_WEBHOOK = "new webhook"
VOLUMES = "volumes"
RENTALS = "rentals"
BACKENDS = "backends"
"""Our view of a cluster or a cloud has changed."""

_NEW_RUNS = {"service": NEW_SERVICE, "dev-environment": NEW_DEV_ENVIRONMENT}

# Timers stand still while a laptop sleeps, and deadlines don't.
_LONGEST_SLEEP_SECONDS = 60
_PAUSE_AFTER_FAILURE_SECONDS = 1


def project_topic(project_id: str) -> tuple[str, str]:
    return ("project", project_id)


class Writer:
    """Commits whatever has queued up as one transaction, then updates the state, then rings.

    The bell's topics are the ids of runs, attempts and instances, a project's id for its webhook
    and outbox, and the constants above.
    """

    def __init__(
        self, state: State, database: Database, clock: Clock, space: Space, meters: Meters
    ) -> None:
        self.state = state
        self.clock = clock
        self.bell = Bell()
        self.cycle = Cycle()
        """The latest committed one, which knows why each waiting run waits."""
        self.commits: Counter[str] = Counter()
        """By the project that they changed."""
        self._database = database
        self._space = space
        self._meters = meters
        self._orders: list[Order] = []
        self._is_committing = False
        self._work = Listener()

    async def write(
        self, command: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the command's result once it is durable. If it raises, it has changed nothing."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._orders.append((lambda tx: command(tx, *args, **kwargs), future))
        self._work.ring()
        return await future

    async def until_idle(self) -> None:
        """Return at a moment when the state shows all that has been asked for."""
        while self._orders or self._is_committing:
            await self.write(lambda tx: None)

    def reconsider(self) -> None:
        """Go through the waiting runs, because something that no row records has changed."""
        self._work.ring()

    @contextmanager
    def rehearsal(self) -> Iterator[Transaction]:
        """A transaction that is taken back at the end. The block must not await."""
        tx = Transaction(self.state, self.clock)
        try:
            yield tx
        finally:
            tx.take_back()

    async def run(self) -> None:
        while True:
            orders, self._orders = self._orders, []
            try:
                await self._commit(orders)
            except Exception as error:
                self._meters.failed_commits += 1
                log_fault(logger, "A commit was refused", error)
                for _, future in orders:
                    if not future.done():
                        future.set_exception(error)
                await self._work.wait(_PAUSE_AFTER_FAILURE_SECONDS)
            else:
                await self._work.wait(self._seconds_to_deadline())

    async def _commit(self, orders: list[Order]) -> None:
        results = []
        with self.rehearsal() as tx:
            for command, future in orders:
                try:
                    with tx.savepoint():
                        results.append((future, self._carry_out(command, tx)))
                except Exception as error:
                    if not future.done():
                        future.set_exception(error)
            began = perf_counter()
            cycle = advance(tx)
            self._meters.cycles.observe(perf_counter() - began)
            give_notice(tx)
            journal = tx.journal

        changes = net(journal)
        if changes:
            await self._save(changes)
        for step in journal:
            self.state.apply(step)
        self.cycle = cycle
        for change in changes:
            self._meters.count(change)
            self._announce(change)
        for project_id in filter(None, {self._project_of(change.row) for change in changes}):
            self.commits[project_id] += 1
            self.bell.ring(project_topic(project_id))
        for future, result in results:
            if not future.done():
                future.set_result(result)

    def _carry_out(self, command: Callable[[Transaction], T], tx: Transaction) -> T:
        runs_before = len(self.state.runs)
        result = command(tx)
        if len(self.state.runs) > runs_before:
            self._space.require_room_for_new_work()
        return result

    async def _save(self, changes: list[Change]) -> None:
        began, self._is_committing = perf_counter(), True
        try:
            await self._database.commit(changes)
        except StoreError:
            if not self._space.release_reserve():
                raise
            await self._database.commit(changes)
        finally:
            self._is_committing = False
        self._meters.commits.observe(perf_counter() - began)

    def _project_of(self, row: Row) -> str | None:
        """An attempt's change comes with one of its run."""
        owner = self.state.fleets.get(row.fleet_id) if isinstance(row, Instance) else row
        return getattr(owner, "project_id", None)

    def _announce(self, change: Change) -> None:
        match row := change.row:
            case Run():
                self.state.forget_past_tries(row.id)
                kind = row.spec.configuration.type
                self.bell.ring(row.id if change.before else _NEW_RUNS.get(kind))
            case Attempt():
                self.bell.ring(row.id)
                if row.seat:
                    self.bell.ring(row.seat.instance_id)
                if row.seat and row.seat.disks:
                    self.bell.ring(VOLUMES)
            case User() | Member():
                self.bell.ring(ACCESS)
            case Webhook() if change.before is None:
                self.bell.ring(NEW_WEBHOOK)
            case Webhook() | Notice():
                self.bell.ring(row.project_id)
            case Volume():
                self.bell.ring(VOLUMES)
            case Instance():
                self.bell.ring(row.id)
                # A rented one can be connected to only once it has an address.
                if not isinstance(change.before, Instance) or (
                    row.route and not change.before.route
                ):
                    self.bell.ring(NEW_INSTANCE)
                if row.rental:
                    self.bell.ring(RENTALS)
                # Its jobs' volumes are attached once it has booted.
                was_booting = isinstance(change.before, Instance) and change.before.is_booting
                if was_booting and not row.is_booting:
                    self.bell.ring(VOLUMES)

    def _seconds_to_deadline(self) -> float | None:
        if deadline := min(
            filter(None, (self.state.next_deadline, self.cycle.wake_at)), default=None
        ):
            return min((deadline - self.clock.now()).total_seconds(), _LONGEST_SLEEP_SECONDS)
        return None
