"""A client's request, and its body on the way to a replica."""

import asyncio

from starlette.types import Receive, Scope, Send

from moorage.control.access import role_in
from moorage.control.state import State
from moorage.model.account import Project, User
from moorage.server.api.gate import token_owner
from moorage.server.proxy.headers import Headers, for_replica, head
from moorage.server.proxy.inbound import SCOPE_KEY, Inbound
from moorage.server.proxy.outbound import Outbound
from moorage.server.proxy.replies import Declined

_KEPT_BYTES = 64 * 1024
_IDEMPOTENT = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})


class Request:
    def __init__(self, scope: Scope, receive: Receive, send: Send, state: State) -> None:
        self.scope = scope
        self.send = send
        self.inbound: Inbound = scope[SCOPE_KEY]
        self.address: bytes = scope["client"][0].encode() if scope["client"] else b"unknown"
        self.length: int | None = None
        self.user: User | None = None
        self._receive = receive
        self._state = state
        self._host = b""
        self._encoding = b""
        self._headers: Headers = []
        """Without our tokens."""
        for header in scope["headers"]:
            name, value = header
            if name == b"authorization":
                scheme, _, token = value.decode("latin-1").partition(" ")
                if user := token_owner(token.strip() or scheme, state):
                    self.user = user if token and scheme.lower() == "bearer" else self.user
                    continue
            elif name == b"host":
                self._host = self._host or value
            elif name == b"content-length":
                self.length = int(value)
            elif name == b"transfer-encoding":
                self._encoding += value.lower()
            self._headers.append(header)
        if self.inbound.wants_websocket:
            self.length, self._encoding = None, b""
        self.has_body = bool(self.length or self._encoding)
        self._has_more = self.has_body
        self._kept: bytearray | None = bytearray()
        """All that has been received of the body, until that is too much to keep."""

    def is_from_member(self, project: Project | None) -> bool:
        """An admin is one even of a project that doesn't exist, and so is told that it doesn't."""
        if self.user is None:
            return False
        return bool(role_in(self._state, self.user, project.id)) if project else self.user.is_admin

    @property
    def can_resend(self) -> bool:
        return self.scope["method"] in _IDEMPOTENT and self._kept is not None

    def head_for(self, path: bytes, stripped_prefix: bytes, extra: Headers) -> bytes:
        headers = for_replica(
            self._headers,
            host=self._host or b"localhost",
            address=self.address,
            scheme=self.scope["scheme"].encode(),
            stripped_prefix=stripped_prefix,
        )
        if self._encoding == b"chunked":
            headers.append((b"transfer-encoding", b"chunked"))
        elif self._encoding:
            raise Declined(501, 'The only Transfer-Encoding that the proxy takes is "chunked".')
        elif self.length is not None:
            headers.append((b"content-length", b"%d" % self.length))
        query = self.scope["query_string"]
        target = b"%b?%b" % (path, query) if query else path
        return head(b"%b %b HTTP/1.1" % (self.scope["method"].encode(), target), headers + extra)

    async def read_more(self) -> bytearray | None:
        """Add to the body that is kept in memory, and return it. None once it is whole."""
        if not self._has_more:
            return None
        assert self._kept is not None
        self._kept += await self._next()
        return self._kept

    async def upload(self, outbound: Outbound) -> bool:
        """Send the body from its start. Returns whether all of it went."""
        assert self._kept is not None
        for start in range(0, len(self._kept), _KEPT_BYTES):
            piece = bytes(self._kept[start : start + _KEPT_BYTES])
            if not await outbound.write(self._framed(piece)):
                return False
        while self._has_more:
            data = await self._next()
            if self._kept is not None and len(self._kept) + len(data) <= _KEPT_BYTES:
                self._kept += data
            else:
                self._kept = None
            if data and not await outbound.write(self._framed(data)):
                return False
        return not self._encoding or await outbound.write(b"0\r\n\r\n")

    async def _next(self) -> bytes:
        message = await self._receive()
        if message["type"] != "http.request":
            # The client has gone, and whatever works for it is being cancelled too.
            raise asyncio.CancelledError
        self._has_more = message["more_body"]
        body: bytes = message["body"]
        return body

    def _framed(self, data: bytes) -> bytes:
        return b"%x\r\n%b\r\n" % (len(data), data) if self._encoding else data
