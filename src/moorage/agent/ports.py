"""Gives a replica a port of the host's network to itself, since requests go to whoever has it."""

from __future__ import annotations

import contextlib
import errno
import random
import socket
import sys
from pathlib import Path

from .failures import SetupFailed
from .protocol import Launch

# Below the ports of outgoing connections, one of which could take ours while a model loads.
_SPARE_PORTS = range(20000, 30000)
_SPARES_TRIED = 200
_LISTENING_STATE = "0A"


class PortClaim:
    """Keeps other supervisors off a port that the job may not bind for minutes yet.

    It is a name in the abstract namespace, which is as wide as the network and dies with us.
    Supervisors outlive upgrades, so every later one must use the same name.
    """

    def __init__(self, launch: Launch) -> None:
        """Raises `SetupFailed` if the port can't be had."""
        self.port: int | None = None
        self._name: socket.socket | None = None
        listening, container = launch["listening"], launch["container"]
        if not listening or (container and not container["host_network"]):
            return
        wanted = listening["port"]
        if listening["may_differ"] and not container:
            candidates = (wanted, *random.SystemRandom().sample(_SPARE_PORTS, _SPARES_TRIED))
            is_ours = any(self._take(port) and _can_bind(port) for port in candidates)
        else:
            is_ours = self._take(wanted) and (_can_bind(wanted) or not _has_listener(wanted))
        if not is_ours:
            self.release()
            message = f"Port {wanted} is in use on this host. Free it, or choose another port."
            raise SetupFailed(message, "refused")

    def release(self) -> None:
        if self._name:
            self._name.close()
        self._name = self.port = None

    def _take(self, port: int) -> bool:
        self.release()
        if sys.platform == "linux":
            self._name = socket.socket(socket.AF_UNIX)
            try:
                self._name.bind(f"\0moorage/port/{port}")
            except OSError:
                return False
        self.port = port
        return True


def _can_bind(port: int) -> bool:
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(("", port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return False
    return True


def _has_listener(port: int) -> bool:
    """A bind also fails for what is left of a closed connection, and below 1024 without root."""
    rows = []
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            rows += [line.split() for line in Path("/proc/net", table).read_text().splitlines()]
    listeners = (row[1] for row in rows if row[3] == _LISTENING_STATE)
    return not rows or any(address.endswith(f":{port:04X}") for address in listeners)
