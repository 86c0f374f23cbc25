"""The server's end of a WebSocket, on an HTTP connection or on any other stream."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from websockets.utils import accept_key

from moorage.server.proxy.inbound import Inbound
from moorage.wire.framing import Framing
from moorage.wire.sessions import CHUNK_BYTES

# Reverse proxies close a connection that has been silent for a minute.
_HEARTBEAT_SECONDS = 20
_FAREWELL_SECONDS = 30


class Reader(Protocol):
    async def read(self, n: int) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes) -> None: ...

    async def drain(self) -> None: ...


class WebSocket:
    """Each method raises `ConnectionError` once the client has gone."""

    def __init__(self, reader: Reader, writer: Writer, key: str) -> None:
        """Accepts the handshake whose `Sec-WebSocket-Key` is `key`."""
        self._reader = reader
        self._writer = writer
        self._framing = Framing(is_client=False)
        self._received: deque[bytes] = deque()
        writer.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept_key(key).encode()
        )

    def post(self, message: bytes) -> None:
        """Without waiting for room."""
        self._writer.write(self._framing.message(message))

    async def send(self, message: bytes) -> None:
        self.post(message)
        await self._writer.drain()

    async def receive(self) -> bytes:
        while not self._received:
            if self._framing.has_ended:
                raise ConnectionResetError
            messages, answer = self._framing.feed(await self._reader.read(CHUNK_BYTES))
            self._received.extend(messages)
            if answer:
                self._writer.write(answer)
                await self._writer.drain()
        return self._received.popleft()

    async def ignore_all(self) -> None:
        while True:
            await self.receive()

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._writer.write(self._framing.heartbeat())
            await self._writer.drain()

    async def close(self) -> None:
        """To hang up on a client that is still sending could lose it our last messages."""
        if not self._framing.has_ended:
            with suppress(OSError):
                self._writer.write(self._framing.farewell())
                await self._writer.drain()
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    while not self._framing.has_ended:
                        self._framing.feed(await self._reader.read(CHUNK_BYTES))


@asynccontextmanager
async def taking_over(inbound: Inbound, key: str) -> AsyncIterator[WebSocket]:
    transport, loop = inbound.transport, asyncio.get_running_loop()
    reader = asyncio.StreamReader(limit=CHUNK_BYTES)
    reader.feed_data(inbound.leave_http())
    protocol = _Streams(reader, inbound)
    transport.set_protocol(protocol)
    protocol.connection_made(transport)
    try:
        yield WebSocket(reader, _Writer(transport, protocol, reader, loop), key)
    finally:
        transport.close()


class _Streams(asyncio.StreamReaderProtocol):
    def __init__(self, reader: asyncio.StreamReader, former: Inbound) -> None:
        super().__init__(reader)
        self._former = former

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._former.connection_lost(exc)


class _Writer(asyncio.StreamWriter):
    def write(self, data: bytes | bytearray | memoryview) -> None:
        # Left to itself, uvloop raises a `RuntimeError` here.
        if self.is_closing():
            raise ConnectionResetError
        super().write(data)
