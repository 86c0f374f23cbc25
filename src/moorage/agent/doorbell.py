"""The socket in a spool, through which any number of agents reach its supervisor.

A caller may send one order as JSON: `{"order": "release"}`, or `{"order": "stop",
"grace_seconds": N or null}`. Or it may wait: the supervisor ends the stream when the spool has
changed, and so does its death. A refused connection means that it is gone.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
from typing import AsyncIterator, Literal, TypedDict

from .spool import Spool

_BUSY_PAUSE_SECONDS = 0.01


class Order(TypedDict, total=False):
    order: Literal["release", "stop", "evicted"]
    grace_seconds: int | None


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


async def send_order(spool: Spool, order: Order) -> bool:
    """False if the supervisor is gone. A sent order is obeyed even if its sender dies."""
    async with call_supervisor(spool) as line:
        if line:
            with contextlib.suppress(ConnectionError):
                line.send(json.dumps(order).encode())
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
        orders = []
        for caller in list(self._callers):
            try:
                order = caller.recv(1024)
            except BlockingIOError:
                continue
            except ConnectionError:
                order = b""
            if order:
                orders.append(json.loads(order))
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
