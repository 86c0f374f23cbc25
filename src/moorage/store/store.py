"""One server's data folder."""

from pathlib import Path

from moorage.store.database import Database
from moorage.store.logs import Logs
from moorage.store.uploads import Uploads
from moorage.store.vault import Vault


class Store:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = Database(folder / "moorage.db")
        self.logs = Logs(folder / "logs")
        self.uploads = Uploads(folder / "uploads")
        self.vault = Vault(folder / "encryption.key")

    def close(self) -> None:
        self.database.close()
