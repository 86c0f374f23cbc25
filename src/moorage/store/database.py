"""The database: one thread that commits, and a few that read."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, Executable, Table, bindparam, create_engine, event
from sqlalchemy.exc import DBAPIError

from moorage.model.change import Change
from moorage.store.errors import StoreError
from moorage.store.migrations import migrate
from moorage.store.tables import TABLE_OF

P = ParamSpec("P")
T = TypeVar("T")

_READERS = 2


class Database:
    def __init__(self, path: Path) -> None:
        """Open the file, creating or migrating it as needed."""
        self._engine = _sqlite_engine(path)
        with _as_store_error(), self._engine.begin() as connection:
            migrate(connection)
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._readers = ThreadPoolExecutor(_READERS, "database-reader")

    async def commit(self, changes: Iterable[Change]) -> None:
        """Make all of the changes durable, or none."""
        await asyncio.get_running_loop().run_in_executor(self._writer, self._commit, changes)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a function of `queries` on one consistent snapshot."""

        def run() -> T:
            with _as_store_error(), self._engine.connect() as connection:
                return query(connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._engine.dispose()

    def _commit(self, changes: Iterable[Change]) -> None:
        with _as_store_error(), self._engine.begin() as connection:
            for statement, rows in _statements(changes):
                connection.execute(statement, rows)


def _sqlite_engine(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)))

    @event.listens_for(engine, "connect")
    def configure(driver: Any, _: object) -> None:
        # Left to itself, the driver begins no transaction for reads or schema changes.
        driver.isolation_level = None
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            driver.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # SQLAlchemy's own text quotes the parameters, which hold users' variables.
        raise StoreError(f"the database failed: {error.orig}") from None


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
