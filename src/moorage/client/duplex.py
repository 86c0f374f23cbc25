"""A connection that one thread reads while another writes."""

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from io import BufferedReader
from typing import TypeVar

T = TypeVar("T")


class Duplex:
    """OpenSSL allows one call at a time, so with TLS the threads take turns, and wait outside."""

    def __init__(self, sock: socket.socket, reader: BufferedReader) -> None:
        self._socket = sock
        self._reader = reader
        self._turn = threading.Lock() if isinstance(sock, ssl.SSLSocket) else None
        sock.setblocking(self._turn is None)

    def read(self, limit_bytes: int) -> bytes:
        return self._call(partial(self._reader.read1, limit_bytes))

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._call(partial(self._socket.send, rest)) :]

    def _call(self, operation: Callable[[], T]) -> T:
        if self._turn is None:
            return operation()
        while True:
            with self._turn:
                try:
                    return operation()
                except ssl.SSLWantReadError:
                    awaited = select.POLLIN
                except ssl.SSLWantWriteError:
                    awaited = select.POLLOUT
                ready = select.poll()
                ready.register(self._socket, awaited)
            ready.poll()

    def close(self) -> None:
        with self._turn or nullcontext():
            self._reader.close()
            self._socket.close()
