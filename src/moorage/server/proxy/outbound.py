"""An HTTP/1.1 connection to a replica.

A general client costs too much here: a bare relay through aiohttp reaches only 0.12 of nginx's
rate. This one also passes headers as the bytes that they are.
"""

import asyncio
from collections.abc import Callable

import httptools

from moorage.server.proxy.headers import Headers
from moorage.server.proxy.inbound import MAX_HEAD_BYTES

_BUFFER_BYTES = 64 * 1024


class Silent(ConnectionError):
    """The connection ended before a byte of the reply."""


class Outbound(asyncio.Protocol):
    """One request at a time: `begin`, `write` any body, await `head`, `read` until `is_read`."""

    transport: asyncio.Transport

    def __init__(self, on_lost: Callable[["Outbound"], None]) -> None:
        self.idle_since = 0.0
        self.status = 0
        self.headers: Headers = []
        self.has_switched = False
        self.early = b""
        """What came after a reply that switched protocols."""
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._buffered_bytes = 0
        self._held_bytes = 0
        self._is_head_request = False
        self._has_heard = False
        self._is_complete = True
        self._keeps_alive = False
        self._fault: ConnectionError | None = None
        self._news: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    @property
    def is_read(self) -> bool:
        return self._is_complete and not self._chunks

    @property
    def is_reusable(self) -> bool:
        return self.is_read and self._keeps_alive and not self.transport.is_closing()

    def begin(self, head: bytes) -> None:
        self.status = 0
        self._is_head_request = head.startswith(b"HEAD ")
        self._has_heard = self._is_complete = self._keeps_alive = False
        self.transport.write(head)

    async def write(self, data: bytes) -> bool:
        """Whether it is worth writing more. If not, `head` or `read` has the reason."""
        await self._writable.wait()
        if self.transport.is_closing():
            return False
        self.transport.write(data)
        return True

    async def head(self) -> None:
        while not self.status:
            await self._wait()

    async def read(self) -> bytes:
        while not self._chunks and not self._is_complete:
            await self._wait()
        return self.take()

    def take(self) -> bytes:
        """What has come of the body, without waiting."""
        if self._buffered_bytes > _BUFFER_BYTES and not self.transport.is_closing():
            self.transport.resume_reading()
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._buffered_bytes = 0
        return data

    # The transport's calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._has_heard = True
        self._held_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.has_switched = True
            self.early = data[upgrade.args[0] :]
            self.transport.pause_reading()
        except httptools.HttpParserError:
            self._fail("its reply is not valid HTTP")
        if self._held_bytes > MAX_HEAD_BYTES:
            self._fail(f"its reply has over {MAX_HEAD_BYTES // 1024}KB of headers")
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._has_heard:
            self._fault = Silent("it closed the connection without a reply")
        elif self.status and not exc and not self._fault and not self._is_framed():
            self._is_complete = True
        self._fault = self._fault or ConnectionError("it closed the connection in mid-reply")
        self._writable.set()
        self._wake()
        self._on_lost(self)

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    # The parser's calls. An exception in one becomes a parser error.

    def on_message_begin(self) -> None:
        if self._is_complete:
            raise ValueError("nothing was asked")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            name, value = name.lower(), value.rstrip(b" \t")
            if name == b"transfer-encoding" and value.lower() != b"chunked":
                raise ValueError("we would pass the body on without its encoding")
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if not 100 <= status < 600:
            raise ValueError("no such status")
        if self._held_bytes > MAX_HEAD_BYTES and (
            sum(len(name) + len(value) for name, value in self.headers) > MAX_HEAD_BYTES
        ):
            return
        self._held_bytes = 0
        if status >= 200 or status == 101:
            self.status = status
            # The parser would wait for the body, so this connection is not used again.
            self._is_complete = self._is_head_request

    def on_body(self, body: bytes) -> None:
        if self.status:
            self._held_bytes = 0
            self._chunks.append(body)
            self._buffered_bytes += len(body)
            if self._buffered_bytes > _BUFFER_BYTES:
                self.transport.pause_reading()

    def on_message_complete(self) -> None:
        if self.status:
            self._held_bytes = 0
            self._is_complete = True
            self._keeps_alive = self._parser.should_keep_alive() and self.status != 101

    def _is_framed(self) -> bool:
        return any(name in (b"content-length", b"transfer-encoding") for name, _ in self.headers)

    def _fail(self, cause: str) -> None:
        self._fault = self._fault or ConnectionError(cause)
        self.transport.abort()

    async def _wait(self) -> None:
        if self._fault:
            raise self._fault
        self._news = self._loop.create_future()
        await self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
