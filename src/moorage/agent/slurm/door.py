"""Lets the server reach a job's loopback from the login node, which may not log in to this node.

A caller sends the attempt's password, a space, a port and a line feed. The answer is one byte.
"""

from __future__ import annotations

import contextlib
import hmac
import socket
import threading
import time

OPEN, NOBODY_THERE = b"+", b"-"

_PATIENCE_SECONDS = 10
_CHUNK_BYTES = 256 * 1024


class Door:
    def __init__(self, address: str, password: str) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, 0), family=family, backlog=1024)
        self._password = password.encode()
        self.port: int = self._listener.getsockname()[1]

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            try:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(caller,), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                time.sleep(0.1)

    def _serve(self, caller: socket.socket) -> None:
        with caller, contextlib.suppress(OSError, ValueError, OverflowError, RuntimeError):
            caller.settimeout(_PATIENCE_SECONDS)
            with caller.makefile("rb", buffering=0) as greeting:
                password, port = greeting.readline(64).split()
            if not hmac.compare_digest(password, self._password):
                return
            inner = _dial(int(port))
            caller.sendall(OPEN if inner else NOBODY_THERE)
            if inner:
                with inner:
                    _join(caller, inner)


def _dial(port: int) -> socket.socket | None:
    for address in ("127.0.0.1", "::1"):
        with contextlib.suppress(OSError):
            return socket.create_connection((address, port), _PATIENCE_SECONDS)
    return None


def _join(caller: socket.socket, inner: socket.socket) -> None:
    for each in (caller, inner):
        each.settimeout(None)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    inward = threading.Thread(target=_copy, args=(caller, inner), daemon=True)
    inward.start()
    if not _copy(inner, caller):
        for each in (caller, inner):  # This wakes the other direction.
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
    inward.join()


def _copy(source: socket.socket, sink: socket.socket) -> bool:
    """False if either side broke. The sink sees its stream end in any case."""
    try:
        while data := source.recv(_CHUNK_BYTES):
            sink.sendall(data)
        return True
    except OSError:
        return False
    finally:
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
