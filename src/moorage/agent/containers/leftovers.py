"""Makes sure that no container outlasts its attempt, whatever dies and whenever."""

from __future__ import annotations

import contextlib
import json
import signal
import time

from .. import processes
from ..spool import StateFolder, sync_folder
from .cgroups import list_members
from .discovery import Access
from .engine import Engine, EngineDown, EngineError

_LONGEST_CREATE_SECONDS = 3600
_BUSY_SECONDS = 10


class Note:
    """Says on disk that the engine may have containers of an attempt, from before it has any."""

    def __init__(self, folder: StateFolder, attempt_id: str) -> None:
        self.labels = {"moorage.attempt": attempt_id, "moorage.folder": str(folder.path)}
        self._path = folder.containers / attempt_id

    def read(self) -> str | None:
        """The newest container's id, "" while one is being created, or None without a note."""
        with contextlib.suppress(FileNotFoundError):
            return self._path.read_text()
        return None

    def write(self, container_id: str) -> None:
        is_new = not self._path.exists()
        self._path.write_text(container_id)
        if is_new:
            sync_folder(self._path.parent)

    def may_be_creating(self) -> bool:
        """An engine finishes creating a container even if whoever asked for it has died."""
        with contextlib.suppress(FileNotFoundError):
            status = self._path.stat()
            return not status.st_size and time.time() < status.st_mtime + _LONGEST_CREATE_SECONDS
        return False

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


def remove_leftovers(note: Note, access: Access | None = None) -> None:
    """Return once nothing of the attempt runs. What the engine still has keeps its note."""
    container_id = note.read()
    if container_id is None:
        return
    access = access or Access()
    for pause in processes.growing_pauses():
        with contextlib.suppress(EngineDown, EngineError):
            _remove_labelled(access.connect(), note)
            if not note.may_be_creating():
                note.delete()
        # A container can outlive its engine, and then still holds its GPUs.
        members = list_members([container_id] if container_id else []).get(container_id)
        if not members:
            return
        processes.send_signal(members, signal.SIGKILL)
        time.sleep(pause)


def remove_container(engine: Engine, container_id: str) -> None:
    """Kill and remove it with its anonymous volumes, or wait for whoever is doing so."""
    deadline = time.monotonic() + _BUSY_SECONDS
    # Podman's forced removal would first grant ten seconds of grace.
    path = f"{'/libpod' if engine.is_podman else ''}/containers/{container_id}"
    for pause in processes.growing_pauses():
        try:
            engine.call("DELETE", path, force="true", v="true", timeout="0")
            return
        except EngineError as error:
            if error.status == 404:
                return
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)


def _remove_labelled(engine: Engine, note: Note) -> None:
    filters = json.dumps({"label": [f"{name}={value}" for name, value in note.labels.items()]})
    for container in engine.call("GET", "/containers/json", all="true", filters=filters):
        remove_container(engine, container["Id"])
