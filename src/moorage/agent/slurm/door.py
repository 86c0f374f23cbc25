"""Lets the server reach a job from the login node, which may not log in to this node.

A caller sends the attempt's password, a space, a port or `session`, and a line feed. The answer is
one byte and the attempt's countersign: once a job has died, any user may listen where its door was.
"""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import socket
import struct
import threading
import time
from typing import Callable

from ..protocol import CHUNK_BYTES
from ..sessions.streams import LOOPBACKS, connect_to_any
from ..sessions.tunnels import Tunnel
from .protocol import Door as Location

OPEN, NOBODY_THERE = b"+", b"-"

_SESSION = b"session"
_PATIENCE_SECONDS = 10


class Door:
    def __init__(self, address: str, password: str, countersign: str) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, 0), family=family, backlog=1024)
        self._password = password.encode()
        self._countersign = countersign.encode()
        self.port: int = self._listener.getsockname()[1]

    def start(self, admit: Callable[[socket.socket], None]) -> None:
        """`admit` is given each line that wants a session, to keep."""
        self._admit = admit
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
                password, wanted = greeting.readline(64).split()
            if not hmac.compare_digest(password, self._password):
                return
            if wanted == _SESSION:
                caller.sendall(OPEN + self._countersign)
                _tune(caller)
                self._admit(caller.dup())
                return
            inner = connect_to_any(LOOPBACKS, int(wanted))
            caller.sendall((OPEN if inner else NOBODY_THERE) + self._countersign)
            if inner:
                with inner:
                    _join(caller, inner)


async def open_session(door: Location) -> Tunnel | None:
    """From the login node. None if the job's door is no longer there."""
    try:
        return await asyncio.wait_for(_knock(door), _PATIENCE_SECONDS)
    except (ConnectionError, EOFError):
        return None
    except (OSError, asyncio.TimeoutError):
        place = f"{door['address']}, port {door['port']}"
        raise OSError(f"the login node can't reach it at {place}") from None


async def _knock(door: Location) -> Tunnel | None:
    reader, writer = await asyncio.open_connection(door["address"], door["port"], limit=CHUNK_BYTES)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(writer.transport.abort)
        line = writer.get_extra_info("socket")
        # Any close is then a reset, which a session notices even while it reads nothing.
        line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        _keep_alive(line)
        writer.write(b"%s %s\n" % (door["password"].encode(), _SESSION))
        expected = OPEN + door["countersign"].encode()
        if not hmac.compare_digest(await reader.readexactly(len(expected)), expected):
            return None
        on_failure.pop_all()
    return Tunnel(reader, writer)


def _tune(line: socket.socket) -> None:
    line.settimeout(None)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    _keep_alive(line)


def _keep_alive(line: socket.socket) -> None:
    """A node that loses power says nothing, and by default would be missed after two hours."""
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, name):
            line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _join(caller: socket.socket, inner: socket.socket) -> None:
    for each in (caller, inner):
        _tune(each)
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
        while data := source.recv(CHUNK_BYTES):
            sink.sendall(data)
        return True
    except OSError:
        return False
    finally:
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
