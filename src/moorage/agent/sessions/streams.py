"""A TCP connection as a session's guest."""

from __future__ import annotations

import contextlib
import socket
from typing import Iterable, Iterator

from ..protocol import CHUNK_BYTES
from .guest import Guest, Refusal
from .packets import OUTPUT

LOOPBACKS = ("127.0.0.1", "::1")
_CONNECT_SECONDS = 10


def nothing_listens(port: int) -> Refusal:
    return Refusal(f"Nothing listens on port {port}.")


def dial(addresses: Iterable[str], port: int) -> Guest:
    if stream := connect_to_any(addresses, port):
        return _Connection(stream)
    raise nothing_listens(port)


def connect_to_any(addresses: Iterable[str], port: int) -> socket.socket | None:
    for address in addresses:
        with contextlib.suppress(OSError):
            return socket.create_connection((address, port), _CONNECT_SECONDS)
    return None


class _Connection:
    def __init__(self, stream: socket.socket) -> None:
        stream.settimeout(None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = stream

    def write(self, data: bytes) -> None:
        self._stream.sendall(data)

    def close_input(self) -> None:
        self._stream.shutdown(socket.SHUT_WR)

    def resize(self, columns: int, rows: int) -> None:
        """It has no terminal."""

    def output(self) -> Iterator[tuple[int, bytes]]:
        for data in iter(lambda: self._stream.recv(CHUNK_BYTES), b""):
            yield OUTPUT, data

    def wait(self) -> int:
        return 0

    def hang_up(self) -> None:
        """The session's exit closes it."""
