"""The socket in a spool, through which any number of agents reach its supervisor.

A caller may send one order as JSON: `{"order": "release"}`, or `{"order": "stop",
"grace_seconds": N or null}`, or `{"order": "session"}` with a socket enclosed. Or it may wait: the
supervisor ends the stream when the spool has changed, and so does its death. A refused connection
means that it is gone.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
import struct
from typing import AsyncIterator, Literal, TypedDict

from .spool import Spool

_BUSY_PAUSE_SECONDS = 0.01
_DESCRIPTOR = struct.Struct("i")


class Order(TypedDict, total=False):
    order: Literal["release", "stop", "session", "evicted"]
    grace_seconds: int | None
    enclosure: socket.socket
    """Only as it is received."""


@contextlib.asynccontextmanager
async def call_supervisor(spool: Spool) -> AsyncIterator[socket.socket | None]:
    """A connection to the supervisor, or None if it is gone."""
    with socket.socket(socket.AF_UNIX) as line:
        line.setblocking(False)
        yield line if await _connect(line, spool.socket_address) else None


async def _connect(line: socket.socket, address: str) -> bool:
    while True:
        try:
            line.connect(address)
        except (ConnectionRefusedError, FileNotFoundError):
            return False
        except BlockingIOError:  # Its backlog fills up while it waits for a slow disk.
            await asyncio.sleep(_BUSY_PAUSE_SECONDS)
        else:
            return True


async def send_order(spool: Spool, order: Order, enclosure: socket.socket | None = None) -> bool:
    """False if the supervisor is gone. A sent order is obeyed even if its sender dies."""
    descriptors = [_DESCRIPTOR.pack(enclosure.fileno())] if enclosure else []
    enclosed = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, each) for each in descriptors]
    async with call_supervisor(spool) as line:
        if line:
            with contextlib.suppress(ConnectionError):
                line.sendmsg([json.dumps(order).encode()], enclosed)
                return True
    return False


class Doorbell:
    """The supervisor's side."""

    def __init__(self, spool: Spool) -> None:
        self._callers: list[socket.socket] = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.setblocking(False)
        self._listener.bind(spool.socket_address)
        self._listener.listen()

    def descriptors(self) -> list[int]:
        return [each.fileno() for each in (self._listener, *self._callers)]

    def take_orders(self) -> list[Order]:
        self._accept()
        orders: list[Order] = []
        for caller in list(self._callers):
            try:
                order, enclosed, _, _ = caller.recvmsg(1024, socket.CMSG_SPACE(_DESCRIPTOR.size))
            except BlockingIOError:
                continue
            except ConnectionError:
                order = b""
            if order:
                orders.append(json.loads(order))
                for _, _, descriptor in enclosed:
                    (number,) = _DESCRIPTOR.unpack(descriptor)
                    orders[-1]["enclosure"] = socket.socket(fileno=number)
            self._callers.remove(caller)
            caller.close()
        return orders

    def announce_change(self) -> None:
        self._accept()  # Whoever is still in the backlog may have read the spool already.
        for caller in self._callers:
            with contextlib.suppress(OSError):
                caller.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for each in (self._listener, *self._callers):
            each.close()

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                caller, _ = self._listener.accept()
                caller.setblocking(False)
                self._callers.append(caller)
