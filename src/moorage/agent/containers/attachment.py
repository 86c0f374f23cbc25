"""A container's standard streams, as its engine carries them."""

from __future__ import annotations

import collections
import contextlib

from ..sessions.packets import OUTPUT, Unpacker
from .engine import Engine

_READ_BYTES = 256 * 1024
_LINE_BYTES = 4096
_PREFIX = "moorage: "


class Attachment:
    """Copies the job's output to `sink`, and keeps what the container's init says."""

    def __init__(self, engine: Engine, container_id: str, sink: int, *, has_init: bool) -> None:
        path = f"/containers/{container_id}/attach"
        stdin = "true" if has_init else "false"
        self._stream = engine.upgrade(
            path, stream="true", stdin=stdin, stdout="true", stderr="true"
        )
        self._stream.settimeout(None)
        self._sink = open(sink, "wb", closefd=False)  # noqa: SIM115
        self._has_init = has_init
        self._unpacker = Unpacker()
        self._unfinished_line = b""
        self._held: list[bytes] | None = []
        self.is_open = True
        self.reports: dict[str, str] = {}
        """The first word of each report so far, and the rest."""
        self.remarks: collections.deque[str] = collections.deque(maxlen=5)
        """The latest complaints of the shell, the runtime and sshd."""

    def fileno(self) -> int:
        return self._stream.fileno()

    def order(self, word: str) -> None:
        with contextlib.suppress(ConnectionError):  # Reading will show that it has gone.
            self._stream.sendall(f"{word}\n".encode())

    def let_output_flow(self) -> None:
        """Until now it was held, since the supervisor reads none before it hears of the start."""
        self._sink.writelines(self._held or ())
        self._sink.flush()
        self._held = None

    def receive(self) -> None:
        """Wait for some bytes, or the end, and pass them on."""
        try:
            received = self._stream.recv(_READ_BYTES)
        except ConnectionError:
            received = b""
        self.is_open = bool(received)
        for stream, data in self._unpacker.feed(received):
            if stream != OUTPUT and self._has_init:
                self._take_lines(data)
            elif self._held is None:
                self._sink.write(data)
            else:
                self._held.append(data)
        self._sink.flush()

    def _take_lines(self, data: bytes) -> None:
        *lines, rest = (self._unfinished_line + data).split(b"\n")
        self._unfinished_line = rest[-_LINE_BYTES:]
        for line in (each.decode(errors="replace").strip() for each in lines):
            _, found, report = line.rpartition(_PREFIX)
            word, _, detail = report.partition(" ")
            if found and word in ("no-program", "sshd", "ready", "started", "exited"):
                self.reports[word] = detail
            elif line.startswith("Server listening on "):
                self.reports["sshd"] = "listening"
            elif line:
                self.remarks.append(line)
