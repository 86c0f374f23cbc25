"""What is particular to PostgreSQL: its time-outs, and the lock that elects the active server."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.conninfo import timeout_from_conninfo
from psycopg.errors import LockNotAvailable
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, Engine, create_engine, event

from moorage.store.errors import AnotherLeads, StoreError

T = TypeVar("T")

_OLDEST_VERSION = 14
_LOCK_KEY = int.from_bytes(b"moorage")
_LOCK_WAIT = "1s"
_LONGEST_SILENCE = "5s"

# With these, a database that has vanished from the network fails a call in seconds, not hours.
_CONNECTION_DEFAULTS = {
    "application_name": "moorage",
    "connect_timeout": "5",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "tcp_user_timeout": "5000",
}


class _WithoutNul(StrDumperUnknown):
    """PostgreSQL's text can't hold one, and a host's message must not fail a commit for good."""

    def dump(self, obj: str) -> Buffer | None:
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


class _Impatient(psycopg.Connection[Any]):
    """TCP notices nothing when the database hangs and its kernel, or a pooler, still answers."""

    patience_seconds = math.inf

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._until_silent(gen), *args, **kwargs)

    def _until_silent(self, steps: PQGen[T]) -> PQGen[T]:
        heard_at = monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    heard_at = monotonic()
                elif monotonic() - heard_at > self.patience_seconds:
                    self.close()
                    raise psycopg.OperationalError(f"no answer in {self.patience_seconds}s")
                awaited = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def postgres_engine(url: URL, connections: int) -> Engine:
    engine = create_engine(
        url.set(query={**_CONNECTION_DEFAULTS, **url.query}),
        isolation_level="REPEATABLE READ",
        pool_size=connections,
        max_overflow=0,
        pool_pre_ping=True,
        client_encoding="utf8",
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: Any, parameters: Any) -> _Impatient:
        driver = _Impatient.connect(*arguments, **parameters)
        driver.patience_seconds = 2 * timeout_from_conninfo(parameters)
        return driver

    @event.listens_for(engine, "connect")
    def configure(driver: Any, _: object) -> None:
        if (version := driver.info.server_version // 10_000) < _OLDEST_VERSION:
            raise StoreError(f"PostgreSQL {version} is too old: use {_OLDEST_VERSION} or later")
        driver.adapters.register_dumper(str, _WithoutNul)

    return engine


def lock_on_connect(engine: Engine) -> None:
    """Its connection is the lock, so nothing can be written through it without the lock."""

    @event.listens_for(engine, "connect")
    def take_lock(driver: Any, _: object) -> None:
        try:
            driver.execute(f"SET tcp_keepalives_idle = '{_LONGEST_SILENCE}'")
            driver.execute("SET tcp_keepalives_interval = 1")
            driver.execute(f"SET LOCAL lock_timeout = '{_LOCK_WAIT}'")
            driver.execute("SELECT pg_advisory_lock(%s)", [_LOCK_KEY])
            driver.commit()
        except LockNotAvailable:
            driver.close()
            raise AnotherLeads("another server is the active one on this database") from None


@contextmanager
def patiently(connection: Connection) -> Iterator[None]:
    """For statements that may rightly take long."""
    driver: Any = connection.connection.driver_connection
    usual, driver.patience_seconds = driver.patience_seconds, math.inf
    try:
        yield
    finally:
        driver.patience_seconds = usual


def promise_to_be_heard(connection: Connection) -> None:
    """From now on the database ends this connection, and frees its lock, if it falls silent."""
    for state in ("idle", "idle_in_transaction"):
        connection.exec_driver_sql(f"SET {state}_session_timeout = '{_LONGEST_SILENCE}'")
