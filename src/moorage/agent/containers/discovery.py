"""Finds the engine that this user can run containers with."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .engine import Engine, EngineDown
from .podman import PodmanService


class Access:
    """A way to the engine, for this process and for children that keep `descriptors`."""

    def __init__(self) -> None:
        self._found: Engine | PodmanService | EngineDown
        try:
            self._found = _find_listening(Path("/")) or PodmanService()
        except EngineDown as fault:
            self._found = fault
        except OSError as error:
            self._found = EngineDown(f"Podman failed to start: {error}")
        self.descriptors = self._found.descriptors if isinstance(self._found, PodmanService) else ()

    def connect(self) -> Engine:
        if isinstance(self._found, EngineDown):
            raise self._found
        return self._found if isinstance(self._found, Engine) else self._found.connect()


def find_fault(root: Path) -> str | None:
    """Why containers can't run here. This starts nothing."""
    try:
        _find_listening(root)
    except EngineDown as fault:
        return str(fault)
    return None


def _find_listening(root: Path) -> Engine | None:
    """None means Podman, which has no daemon and is not serving its API just now."""
    chosen = os.environ.get("DOCKER_HOST")
    if chosen:
        if not chosen.startswith("unix://"):
            raise EngineDown("DOCKER_HOST does not name a unix:// socket")
        return Engine(chosen[len("unix://") :], "Docker")

    sockets = [(path, name) for path, name in _usual_sockets(root) if os.path.exists(path)]
    forbidden = [path for path, _ in sockets if not os.access(path, os.W_OK)]
    docker_fault = None
    for path, name in sockets:
        if path not in forbidden:
            try:
                return Engine(str(path), name)
            except EngineDown as fault:
                docker_fault = docker_fault or (fault if name == "Docker" else None)
    # While Docker restarts, its jobs must not move to another engine with other images.
    if docker_fault:
        raise docker_fault
    if shutil.which("podman"):
        return None
    if forbidden:
        raise EngineDown(f"this user may not use {forbidden[0]}: add it to the group that owns it")
    if shutil.which("docker"):
        raise EngineDown("Docker is not running")
    raise EngineDown("neither Docker nor Podman is installed")


def _usual_sockets(root: Path) -> list[tuple[Path, str]]:
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    places = {
        "/var/run/docker.sock": "Docker",
        f"{runtime}/docker.sock": "Docker",
        os.path.expanduser("~/.docker/run/docker.sock"): "Docker",
        f"{runtime if os.getuid() else '/run'}/podman/podman.sock": "Podman",
    }
    return [(root / path.lstrip("/"), name) for path, name in places.items()]
