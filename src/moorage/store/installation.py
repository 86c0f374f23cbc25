"""The id that marks what is ours on hosts, and ties a database to its data folder."""

import uuid
from pathlib import Path

from sqlalchemy import Connection, inspect

from moorage.store.errors import StoreError
from moorage.store.files import write_durably
from moorage.store.tables import installation

ID_FILE = "installation"


def check_pairing(connection: Connection, folder: Path) -> None:
    """With another's rows, a server would end our jobs as strays or declare them lost."""
    file = folder / ID_FILE
    of_folder = file.read_text() if file.exists() else None
    has_table = inspect(connection).has_table(installation.name)
    row = connection.execute(installation.select()).one_or_none() if has_table else None
    if row is None and of_folder:
        raise StoreError(
            f"the database is empty, and {folder} belongs to another. Set MOORAGE_DATABASE_URL as"
            " it was, or move the data with `moorage server backup` and `restore`, or start anew"
            " in another MOORAGE_HOME"
        )
    # The first server may have died between writing the row and the file.
    if row and row.id != of_folder and (of_folder or row.commits):
        raise StoreError(
            f"the database belongs to another data folder than {folder}. All of its servers"
            " must share one"
        )


def installation_id(connection: Connection) -> str:
    """A new database is given one."""
    if row := connection.execute(installation.select()).one_or_none():
        return str(row.id)
    made_up = uuid.uuid4().hex[:12]
    connection.execute(installation.insert().values(id=made_up, epoch=0, commits=0))
    return made_up


def mark_folder(folder: Path, installation_id: str) -> None:
    if not (folder / ID_FILE).exists():
        write_durably(folder / ID_FILE, installation_id.encode())
