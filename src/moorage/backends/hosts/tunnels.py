"""Bytes to and from a session, as requests to the agent. A few are under way in each direction."""

import asyncio
import contextlib
import uuid
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from moorage.backends.executor import Unreachable
from moorage.backends.hosts.connection import Connection, Refused

# These bound the memory at both ends, and what other traffic can find queued before it.
_READS_AHEAD = 4
_WINDOW_BYTES = 1024**2
_MOST_WRITES = 64


@contextlib.asynccontextmanager
async def open_tunnel(
    connection: Connection, attempt_id: str, opening: bytes
) -> AsyncIterator["Tunnel"]:
    """Raises `Refused`. To an attempt that is not running, it ends without a byte."""
    name = uuid.uuid4().hex
    tunnel = Tunnel(connection, name)
    try:
        await connection.call("open_tunnel", opening, attempt_id=attempt_id, name=name)
        yield tunnel
    finally:
        connection.notify("close_tunnel", name=name)
        await tunnel.abandon()


class Tunnel:
    """A cancelled call loses nothing."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name
        self._reads: deque[asyncio.Task[bytes]] = deque()
        self._writes: dict[asyncio.Task[bytes], int] = {}
        self._is_open = True

    async def receive(self) -> bytes:
        """Empty at the end."""
        while self._is_open and len(self._reads) < _READS_AHEAD:
            self._reads.append(asyncio.create_task(self._call("read_tunnel")))
        if self._is_open:
            await asyncio.wait([self._reads[0]])
        data = self._reads.popleft().result() if self._is_open else b""
        if not data:
            self._connection.check()
        return data

    def post(self, data: bytes) -> None:
        """Send without waiting for room."""
        self._connection.check()
        if self._is_open:
            write = asyncio.create_task(self._call("write_tunnel", body=data))
            self._writes[write] = len(data)
            write.add_done_callback(self._writes.pop)

    async def send(self, data: bytes) -> None:
        self.post(data)
        while len(self._writes) > _MOST_WRITES or sum(self._writes.values()) > _WINDOW_BYTES:
            await asyncio.wait([next(iter(self._writes))])

    async def flush(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes)

    def drop_writes(self) -> None:
        for write in self._writes:
            write.cancel()

    async def abandon(self) -> None:
        self._is_open = False
        requests = [*self._reads, *self._writes]
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)

    async def _call(self, op: str, **args: Any) -> bytes:
        with contextlib.suppress(Refused, Unreachable):  # Our callers check the connection.
            return (await self._connection.call(op, name=self._name, **args))[1]
        return b""
