"""An installation's database and data folder."""

from pathlib import Path

from sqlalchemy import URL

from moorage.store.database import Database
from moorage.store.engines import postgres_url, sqlite_url
from moorage.store.logs import Logs
from moorage.store.uploads import Uploads
from moorage.store.vault import Vault

DATABASE_FILE = "moorage.db"
KEY_FILE = "encryption.key"


def database_at(folder: Path, database_url: str | None) -> URL:
    return postgres_url(database_url) if database_url else sqlite_url(folder / DATABASE_FILE)


class Store:
    def __init__(self, folder: Path, database_url: str | None = None) -> None:
        """Raises `AnotherLeads` while another server is active on the same PostgreSQL."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.database = Database(database_at(folder, database_url), folder)
        self.installation_id = self.database.installation_id
        """Marks what is ours on hosts that other installations may use too."""
        self.logs = Logs(folder / "logs")
        self.uploads = Uploads(folder / "uploads")
        self.vault = Vault(folder / KEY_FILE)

    def close(self) -> None:
        self.database.close()
