"""The database: one thread that commits, and a few that read."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Executable, Table, bindparam

from moorage.model.change import Change
from moorage.store.engines import as_store_error, open_engine
from moorage.store.errors import LeadLost, StoreError
from moorage.store.installation import check_pairing, installation_id, mark_folder
from moorage.store.lead import Lead
from moorage.store.migrations import migrate, revision_of
from moorage.store.tables import TABLE_OF

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

_READERS = 2
_BEAT_SECONDS = 1
_SILENCE_SECONDS = 5


class Database:
    def __init__(self, url: URL, folder: Path) -> None:
        """Become its active server, creating or migrating it as needed, or raise `AnotherLeads`."""
        self.fault: str | None = None
        """Why a contested database can't be reached, while that lasts."""
        with ExitStack() as opened:
            self._engine = open_engine(url, connections=_READERS + 1)
            opened.callback(self._engine.dispose)
            # Before the lock, so that a standby learns of these now and not when it is needed.
            self._read(revision_of)
            self._read(check_pairing, folder)
            self._lead = Lead(url)
            opened.callback(self._lead.close)
            with self._lead.taking() as connection:
                check_pairing(connection, folder)
                migrate(connection)
                self.installation_id = installation_id(connection)
            mark_folder(folder, self.installation_id)
            self._writer = opened.enter_context(ThreadPoolExecutor(1, "database-writer"))
            self._readers = opened.enter_context(ThreadPoolExecutor(_READERS, "database-reader"))
            self._opened = opened.pop_all()

    @property
    def epoch(self) -> int:
        """Higher than that of any server that was active before."""
        return self._lead.epoch

    async def commit(self, changes: Iterable[Change]) -> None:
        """Make all of the changes durable, or none."""
        await asyncio.get_running_loop().run_in_executor(self._writer, self._commit, changes)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a function of `queries` on one consistent snapshot."""
        return await asyncio.get_running_loop().run_in_executor(
            self._readers, lambda: self._read(query, *args, **kwargs)
        )

    async def confirm_lead(self) -> None:
        """Before an effect that a replaced server's rows would get wrong, like ending a stray."""
        if self._lead.is_contested:
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._writer, self._read, self._lead.check)

    async def keep_lead(self) -> None:
        """Until cancelled, or `LeadLost` is raised."""
        if self._lead.is_contested:
            # On a thread, so that a long step of the event loop doesn't pass for our death.
            cancelled = threading.Event()
            try:
                await asyncio.to_thread(self._beat_until, cancelled)
            finally:
                cancelled.set()

    def close(self) -> None:
        self._opened.close()

    def _read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with as_store_error(), self._engine.connect() as connection:
            return query(connection, *args, **kwargs)

    def _commit(self, changes: Iterable[Change]) -> None:
        with self._lead.transaction() as connection:
            for statement, rows in _statements(changes):
                connection.execute(statement, rows)

    def _beat_until(self, cancelled: threading.Event) -> None:
        while not cancelled.is_set():
            beat = self._writer.submit(self._beat)
            try:
                beat.result(_SILENCE_SECONDS)
            except TimeoutError:  # By now a standby may have taken over.
                self._note(f"the database has not answered for {_SILENCE_SECONDS}s")
                beat.result()
            cancelled.wait(_BEAT_SECONDS)

    def _beat(self) -> None:
        try:
            self._read(self._lead.check)
            self._lead.beat()
        except LeadLost:
            raise
        except StoreError as error:
            self._note(str(error))
        else:
            self._note(None)

    def _note(self, fault: str | None) -> None:
        if fault and not self.fault:
            logger.error("No change is possible until the database is back: %s", fault)
        elif self.fault and not fault:
            logger.warning("The database is back")
        self.fault = fault


def _statements(changes: Iterable[Change]) -> Iterator[tuple[Executable, list[dict[str, Any]]]]:
    """One statement for all rows that change alike. Inserts come last, when names are free."""
    deletes: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    updates: dict[tuple[Table, tuple[str, ...]], list[dict[str, Any]]] = defaultdict(list)
    inserts: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for change in changes:
        table = TABLE_OF[type(change.row)]
        values = {name: getattr(change.row, name) for name in table.columns.keys()}  # noqa: SIM118
        key = {f"key_{column.name}": values[column.name] for column in table.primary_key}
        if change.before is None:
            inserts[table].append(values)
        elif change.after is None:
            deletes[table].append(key)
        elif changed := {n: v for n, v in values.items() if v is not getattr(change.before, n)}:
            updates[table, tuple(changed)].append(key | changed)

    yield from ((_by_key(table, "delete"), rows) for table, rows in deletes.items())
    yield from ((_by_key(table, "update"), rows) for (table, _), rows in updates.items())
    yield from ((table.insert(), rows) for table, rows in inserts.items())


@cache
def _by_key(table: Table, verb: str) -> Executable:
    statement = table.delete() if verb == "delete" else table.update()
    return statement.where(*(c == bindparam(f"key_{c.name}") for c in table.primary_key))
