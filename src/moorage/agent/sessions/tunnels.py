"""The agent's part in sessions: it moves their bytes, one chunk per request."""

from __future__ import annotations

import asyncio
import contextlib
import socket

from ..doorbell import send_order
from ..protocol import CHUNK_BYTES
from ..spool import Spool


class Tunnel:
    """Several requests may wait at once, and are served in the order in which they came."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._reading = asyncio.Lock()
        self._draining = asyncio.Lock()
        writer.transport.set_write_buffer_limits(0)  # So `close` loses no finished write.

    async def read(self) -> bytes:
        """Empty at the end."""
        async with self._reading:
            with contextlib.suppress(OSError):
                return await self._reader.read(CHUNK_BYTES)
        return b""

    async def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)
            async with self._draining:
                with contextlib.suppress(OSError):
                    await self._writer.drain()

    def close(self) -> None:
        self._writer.transport.abort()


async def open_tunnel(spool: Spool) -> Tunnel:
    """It ends at once unless the supervisor is there, and gives it a session."""
    ours, theirs = socket.socketpair()
    with contextlib.ExitStack() as on_failure, theirs:
        on_failure.enter_context(ours)
        await send_order(spool, {"order": "session"}, theirs)
        streams = await asyncio.open_unix_connection(sock=ours, limit=CHUNK_BYTES)
        on_failure.pop_all()
    return Tunnel(*streams)
