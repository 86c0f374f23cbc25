"""A client's connection: Uvicorn's, with bounds on what a request may cost before an app sees it.

Uvicorn alone keeps a head of any size, for any time, and any number of pipelined requests. Its
ASGI interface also lacks things that a proxy needs, so the connection is in every scope.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from moorage.server.api.refusals import refusal

SCOPE_KEY = "moorage.inbound"
MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 30
STALL_SECONDS = 60

_MAX_PIPELINED = 32
_LINGER_SECONDS = 2
_SHUTDOWN_SECONDS = 2
_TOO_LARGE = f"A request's URL and headers may be at most {MAX_HEAD_BYTES // 1024}KB together."


class _Unacceptable(Exception):
    """Stops the parser from within a callback, once the client has been answered."""


class Inbound(HttpToolsProtocol):
    wants_websocket = False

    _answering: RequestResponseCycle | None = None
    """With pipelining, Uvicorn's `cycle` is a later one."""
    _watched: asyncio.Task[Any] | None = None
    _timer: asyncio.TimerHandle | None = None
    _held_bytes = 0
    """Received since the parser last finished a head or passed on some body."""
    _is_in_body = False
    _is_refused = False
    _early = b""
    """What came after a WebSocket's handshake."""

    # For the proxy

    @contextmanager
    def while_open(self) -> Iterator[None]:
        """Cancel the block, quietly, when the client hangs up or the server shuts down."""
        task = self._watched = asyncio.current_task()
        if self.transport.is_closing() or self._is_refused:
            self._hung_up()
        try:
            yield
        except asyncio.CancelledError:
            if not (self.transport.is_closing() or self._is_refused):
                raise
        finally:
            if self._watched is task:
                self._watched = None

    def cut(self) -> None:
        """Send what there is of the reply, and close without ending it."""
        if self._answering:
            self._answering.disconnected = True
        self.transport.close()

    def abort(self) -> None:
        """Hang up at once, on whatever is being said."""
        self._hung_up()
        self.transport.abort()

    def forgo_body(self) -> None:
        """A client that awaits `100 Continue` may never send it: what follows can't be framed."""
        if self._answering and self._answering.waiting_for_100_continue:
            self._answering.keep_alive = False

    def leave_http(self) -> bytes:
        """Give the transport to another protocol, which must pass on `connection_lost`.

        Returns what the client has sent since its request.
        """
        assert self._answering
        self._answering.disconnected = True
        return self._early

    # The transport's calls

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_timer(HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._clear_timer()
        self._hung_up()

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._unset_keepalive_if_required()
        self._held_bytes += len(data)
        if self.wants_websocket:
            self._early += data
        else:
            self._parse(data)
        if self._is_refused:
            return
        if self._held_bytes > MAX_HEAD_BYTES:
            self._refuse(431, _TOO_LARGE)
        elif self._is_in_body:
            self._set_timer(STALL_SECONDS)
        elif self._held_bytes and not self._timer and not self.wants_websocket:
            self._set_timer(HEAD_SECONDS)

    def shutdown(self) -> None:
        super().shutdown()
        # Closing TLS waits for the client, which may not be listening.
        if self._watched or self.scheme == "https":
            self.loop.call_later(_SHUTDOWN_SECONDS, self.transport.abort)

    # The parser's calls

    def on_header(self, name: bytes, value: bytes) -> None:
        # A trailer must not pass for a header.
        if not self._is_in_body:
            super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self._held_bytes > MAX_HEAD_BYTES and len(self._head()) > MAX_HEAD_BYTES:
            self._refuse(431, _TOO_LARGE)
            raise _Unacceptable
        if len(self.pipeline) >= _MAX_PIPELINED:
            self._refuse(429, "Too many requests were sent ahead of their replies.")
            raise _Unacceptable
        self._held_bytes = 0
        self._clear_timer()
        if self.parser.should_upgrade():
            method = self.parser.get_method()
            if method == b"CONNECT":
                self._refuse(405, "Moorage does not take CONNECT.")
                raise _Unacceptable
            if self._get_upgrade() != b"websocket" or method != b"GET" or self._is_busy():
                return
            self.wants_websocket = True
        super().on_headers_complete()
        self.scope[SCOPE_KEY] = self  # type: ignore[literal-required]
        self._is_in_body = True
        if self.wants_websocket:
            self.cycle.keep_alive = False
        if not self.pipeline:
            self._answering = self.cycle

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_in_body:
            self._is_in_body = False
            self._held_bytes = 0
            self._clear_timer()
            super().on_message_complete()
            if not self.pipeline:
                # A large body pauses reading, and then we would not hear the client hang up.
                self.flow.resume_reading()
            if self.cycle.response_complete:
                self._set_timer(HEAD_SECONDS)

    def on_response_complete(self) -> None:
        if self.pipeline:
            self._answering = self.pipeline[-1][0]
        super().on_response_complete()

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                if not self._is_refused:
                    self._refuse(400, "This is not a valid HTTP/1.1 request.")
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
            if self.wants_websocket:
                self._early = data
                return
            # Java's client offers h2c with every request, and the parser would drop the body.
            self.headers = [header for header in self.headers if header[0] != b"upgrade"]
            data = self._head() + data
            self.parser = httptools.HttpRequestParser(self)

    def _head(self) -> bytes:
        version = self.parser.get_http_version().encode()
        start = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, version)
        return start + b"".join(b"%b: %b\r\n" % header for header in self.headers) + b"\r\n"

    def _is_busy(self) -> bool:
        return self._answering is not None and not self._answering.response_complete

    def _hung_up(self) -> None:
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        if self._watched:
            self._watched.cancel()

    def _refuse(self, status: int, message: str) -> None:
        self._is_refused = True
        self._clear_timer()
        self._hung_up()
        cycle = self._answering
        is_its_own = cycle is self.cycle and self._is_in_body
        is_taken = cycle and (cycle.response_started if is_its_own else self._is_busy())
        if is_taken or self.transport.is_closing():
            # An answer now would land in the middle of another, or be taken for it.
            self.transport.close()
            return
        answer = refusal(status, message)
        headers = b"".join(b"%b: %b\r\n" % header for header in answer.raw_headers)
        self.transport.write(
            b"%b%bconnection: close\r\n\r\n%b" % (STATUS_LINE[status], headers, bytes(answer.body))
        )
        # Closing on a client that is still sending would reset it before it had read the answer.
        if self.transport.can_write_eof():
            self.transport.write_eof()
        self.flow.resume_reading()
        self._timer = self.loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _set_timer(self, seconds: int) -> None:
        self._clear_timer()
        self._timer = self.loop.call_later(seconds, self._time_is_up, seconds)

    def _clear_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _time_is_up(self, seconds: int) -> None:
        cycle = self._answering
        if cycle is None and not self._held_bytes:
            self.transport.close()
        elif cycle and self._is_busy() and self._is_our_turn(cycle):
            self._set_timer(seconds)
        elif self._is_in_body:
            self._refuse(408, f"The request's body stalled for {seconds}s.")
        else:
            self._refuse(408, f"The request's headers did not arrive within {seconds}s.")

    def _is_our_turn(self, cycle: RequestResponseCycle) -> bool:
        return (
            not self._is_in_body
            or self.flow.read_paused
            or cycle.waiting_for_100_continue
            or cycle.response_started
        )
