"""One server's data folder."""

import uuid
from pathlib import Path

from moorage.store.database import Database
from moorage.store.files import write_durably
from moorage.store.logs import Logs
from moorage.store.uploads import Uploads
from moorage.store.vault import Vault


class Store:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.database = Database(folder / "moorage.db")
        self.logs = Logs(folder / "logs")
        self.uploads = Uploads(folder / "uploads")
        self.vault = Vault(folder / "encryption.key")
        if not (folder / "installation").exists():
            write_durably(folder / "installation", uuid.uuid4().hex[:12].encode())
        self.installation_id = (folder / "installation").read_text()
        """Marks what is ours on hosts that other servers may use too."""

    def close(self) -> None:
        self.database.close()
