"""A supervisor's sessions. As its children they, and all that they start, end with the attempt."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from typing import Collection

from ..forking import fork
from .guest import Inside
from .session import serve


class Roster:
    def __init__(self) -> None:
        self._pids: set[int] = set()

    def admit(self, line: socket.socket, inside: Inside, keep: Collection[int]) -> None:
        with contextlib.suppress(OSError):  # A host that can't fork is no reason to end the job.
            self._pids.add(fork(lambda: _serve(line, inside), (line.fileno(), *keep)))

    def note_exit(self, pid: int) -> None:
        self._pids.discard(pid)

    def signal(self, number: int) -> None:
        for pid in self._pids:
            os.kill(pid, number)


def _serve(line: socket.socket, inside: Inside) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Under Slurm the supervisor has a handler.
    serve(line, inside)
