"""Brings a database up to this program's schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from moorage.store.errors import StoreError

FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name.split("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))


def migrate(connection: Connection) -> None:
    found = None
    if inspect(connection).has_table("alembic_version"):
        found = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if found == REVISIONS[-1]:
        return
    if found is not None and found not in REVISIONS:
        raise StoreError(
            f"the database has format {found}, and this Moorage knows formats up to"
            f" {REVISIONS[-1]}. Upgrade Moorage."
        )

    # Most starts have nothing to migrate, and are spared this import.
    from alembic import command
    from alembic.config import Config

    location = str(FOLDER).replace("%", "%%")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", location)
    command.upgrade(config, "head")
