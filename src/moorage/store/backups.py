"""A backup is a tar file of the data folder, with a snapshot of the database as SQLite."""

import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Table, TableClause, TypeDecorator, column, table

from moorage.store.database import Database
from moorage.store.engines import copy_sqlite, postgres_url, sqlite_url, transaction_at
from moorage.store.errors import StoreError
from moorage.store.files import replacing
from moorage.store.installation import ID_FILE, check_pairing
from moorage.store.migrations import REVISIONS, migrate, revision_of
from moorage.store.store import DATABASE_FILE, KEY_FILE, database_at
from moorage.store.tables import metadata

_ROWS_AT_ONCE = 1000


def back_up(folder: Path, database_url: str | None, target: Path, *, with_logs: bool) -> None:
    """A server may be running."""
    if not (folder / ID_FILE).exists():
        raise StoreError(f"no server has kept data in {folder}")
    if not (database_url or (folder / DATABASE_FILE).exists()):
        raise StoreError(f"{folder} has no database. Set MOORAGE_DATABASE_URL as its server has it")
    target = target.resolve()
    _check_replaceable(target)
    url = database_at(folder, database_url)
    with transaction_at(url) as connection:
        check_pairing(connection, folder)
    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch,
        replacing(target) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        # The rows come first, since the files that they name are there before them.
        snapshot = Path(scratch, DATABASE_FILE)
        if database_url:
            _copy_rows(url, sqlite_url(snapshot))
        else:
            copy_sqlite(folder / DATABASE_FILE, snapshot)
        archive.add(snapshot, DATABASE_FILE)
        for part in _kept_in(folder, with_logs=with_logs):
            for path in sorted(part.rglob("[!.]*")) if part.is_dir() else [part]:
                with suppress(FileNotFoundError):  # It has just expired.
                    archive.add(path.resolve(), str(path.relative_to(folder)), recursive=False)


def restore(source: Path, folder: Path, database_url: str | None) -> None:
    """Into a data folder and a database that hold nothing yet."""
    if _kept_in(folder, with_logs=True):
        raise StoreError(f"{folder} has data. Move it away first, or use another MOORAGE_HOME")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        unpacked = Path(scratch)
        _unpack(source, unpacked)
        snapshot = sqlite_url(unpacked / DATABASE_FILE)
        # Opening it checks it, and brings it up to this program's format.
        Database(snapshot, unpacked).close()
        parts = _kept_in(unpacked, with_logs=True)
        if database_url:
            _copy_rows(snapshot, postgres_url(database_url))
        else:
            parts.append(unpacked / DATABASE_FILE)
        # Until its id is in place, no server takes the folder for this database's.
        for part in sorted(parts, key=lambda part: part.name == ID_FILE):
            part.chmod(0o700 if part.is_dir() else 0o600)
            part.replace(folder / part.name)


def _check_replaceable(target: Path) -> None:
    if not os.access(target.parent, os.W_OK):
        raise StoreError(f"{target.parent} is not a folder that you can write in")
    if target.exists() and not (
        target.is_file() and (target.stat().st_size == 0 or tarfile.is_tarfile(target))
    ):
        raise StoreError(f"{target} exists, and is not a tar file to be replaced")


def _kept_in(folder: Path, *, with_logs: bool) -> list[Path]:
    names = [ID_FILE, KEY_FILE, "token", "host_keys", "uploads"]
    if with_logs:
        names.append("logs")
    return [folder / name for name in names if (folder / name).exists()]


def _unpack(source: Path, folder: Path) -> None:
    try:
        with tarfile.open(source) as archive:
            archive.extractall(folder, filter="data")
            # Cut off between two files, it would pass for a shorter one.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("unexpected end of data")
    except (tarfile.TarError, EOFError) as error:
        cause = str(error).partition(":\n")[0]
        raise StoreError(f"{source} is not a whole backup: {cause}") from None
    if not all((folder / name).is_file() for name in (DATABASE_FILE, ID_FILE, KEY_FILE)):
        raise StoreError(f"{source} is not a backup that `moorage server backup` made")


def _copy_rows(source: URL, target: URL) -> None:
    """All of one snapshot, in one transaction."""
    with transaction_at(source) as old, transaction_at(target) as new:
        if (found := revision_of(old)) != REVISIONS[-1]:
            raise StoreError(
                f"the database has the older format {found}. Back it up with the Moorage that"
                " serves it"
            )
        if revision_of(new):
            raise StoreError("the database is in use already. Restore into an empty one")
        migrate(new)
        for each in metadata.sorted_tables:
            _copy_table(undecoded(each), old, new)


def _copy_table(rows: TableClause, old: Connection, new: Connection) -> None:
    found = old.execute(rows.select().execution_options(yield_per=_ROWS_AT_ONCE))
    for batch in found.mappings().partitions():
        new.execute(rows.insert(), [dict(row) for row in batch])


def undecoded(decoded: Table) -> TableClause:
    """Its text is copied as it stands, and not by way of the model."""
    kinds = {
        each.name: each.type.impl_instance if isinstance(each.type, TypeDecorator) else each.type
        for each in decoded.columns
    }
    return table(decoded.name, *(column(name, kind) for name, kind in kinds.items()))
