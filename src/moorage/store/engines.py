"""Connections to SQLite or PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from moorage.store.errors import DatabaseFailed, StoreError

_EXAMPLE = "postgresql://user:password@host/name"


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def postgres_url(text: str) -> URL:
    """Any driver may be named, as dstack's URLs do with `+asyncpg`."""
    # The text holds a password, so no message quotes it.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise StoreError(f"the database's URL is not of the form {_EXAMPLE}") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreError(f"the database's URL must begin as {_EXAMPLE} does. For SQLite, set none")
    if "@" in (url.host or ""):
        raise StoreError(f"write an @ in the password as %40, in a URL of the form {_EXAMPLE}")
    return url.set(drivername="postgresql+psycopg")


def open_engine(url: URL, *, connections: int) -> Engine:
    """Each of its transactions sees one snapshot."""
    if url.get_backend_name() == "sqlite":
        return _sqlite_engine(url)
    try:
        from moorage.store.postgres import postgres_engine
    except ImportError:
        raise StoreError("PostgreSQL needs its driver: pip install 'moorage[postgres]'") from None
    try:
        return postgres_engine(url, connections)
    except ArgumentError as error:
        raise StoreError(f"the database's URL has a mistake: {error}") from None


@contextmanager
def transaction_at(url: URL) -> Iterator[Connection]:
    """For one job on a database that stays unopened otherwise."""
    engine = open_engine(url, connections=1)
    try:
        with as_store_error(), engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def copy_sqlite(source: Path, target: Path) -> None:
    """One snapshot of it, also while a server writes."""
    _create_private(target)
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise StoreError(f"the database could not be copied to {target}: {error}") from None


@contextmanager
def as_store_error() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # SQLAlchemy's own text quotes the parameters, and PostgreSQL's later lines the row.
        cause = str(error.orig).partition("\n")[0]
        raise DatabaseFailed(f"the database failed: {cause}") from None


def _create_private(file: Path) -> None:
    """The data folder may be a link or a mount, which others can read."""
    if not file.exists():
        file.touch(mode=0o600)


def _sqlite_engine(url: URL) -> Engine:
    _create_private(Path(url.database or ""))
    engine = create_engine(url)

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
