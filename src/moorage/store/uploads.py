"""Archives and patches that users send with their runs, named by their content."""

import hashlib
import os
import threading
from datetime import datetime
from pathlib import Path
from uuid import UUID

from moorage.store.files import older_than, write_durably


def upload_id(sha256: str) -> UUID:
    """The API calls an upload by a UUID. Ours is the first half of its hash."""
    return UUID(sha256[:32])


class Uploads:
    """Each user has a folder, so knowing a hash gives nobody another's file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._expiring = threading.Lock()

    def save(self, user_id: str, data: bytes) -> str:
        """Store the data durably, and return its SHA-256."""
        sha256 = hashlib.sha256(data).hexdigest()
        path = self.path(user_id, upload_id(sha256))
        try:
            with self._expiring:
                os.utime(path)  # Its retention starts over.
        except FileNotFoundError:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, data)
        return sha256

    def unsent_since(self, time: datetime) -> list[Path]:
        return list(older_than(self._folder.glob("*/*"), time))

    def expire(self, path: Path, time: datetime) -> bool:
        """Remove it, unless it has been sent again since then."""
        with self._expiring:
            if is_old := any(older_than([path], time)):
                path.unlink()
        return is_old

    def path(self, user_id: str, upload: UUID) -> Path:
        return self._folder / user_id / upload.hex
