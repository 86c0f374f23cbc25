"""Brings a database up to this program's schema."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect

from moorage.store.engines import copy_sqlite
from moorage.store.errors import StoreError
from moorage.store.tables import metadata

FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name.split("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))

_version = Table("alembic_version", MetaData(), Column("version_num", String, primary_key=True))


def revision_of(connection: Connection) -> str | None:
    """None for an empty database. One from a later version is refused."""
    if not inspect(connection).has_table(_version.name):
        return None
    found: str = connection.execute(_version.select()).scalar_one()
    if found not in REVISIONS:
        raise StoreError(
            f"the database has format {found}, and this Moorage knows formats up to"
            f" {REVISIONS[-1]}. Upgrade Moorage"
        )
    return found


def migrate(connection: Connection) -> None:
    found = revision_of(connection)
    if found is None:
        # The same result as all the migrations, as a test checks, without the cost of Alembic.
        metadata.create_all(connection)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=REVISIONS[-1]))
    elif found != REVISIONS[-1]:
        if connection.dialect.name == "sqlite":
            path = Path(connection.engine.url.database or "")
            copy_sqlite(path, path.with_suffix(f".format-{found}.db"))
            run_migrations(connection)
        else:
            from moorage.store.postgres import patiently

            with patiently(connection):
                run_migrations(connection)


def run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
