"""The replies that the proxy makes itself."""

import json
import math

from starlette.types import Send

from moorage.server.proxy.headers import Headers, for_client
from moorage.wire.errors import Refusal

_CODES = {
    400: "invalid_request",
    403: "invalid_credentials",
    404: "not_found",
    405: "method_not_allowed",
    413: "request_too_large",
    429: "rate_limit_exceeded",
    501: "not_implemented",
    502: "replica_failed",
    503: "unavailable",
}


class Declined(Exception):
    """No replica answers this request. The message is for users."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        retry_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code or _CODES[status]
        self.headers: Headers = []
        if retry_seconds is not None:
            self.headers.append((b"retry-after", b"%d" % math.ceil(retry_seconds)))

    def in_our_shape(self) -> Refusal:
        return {"detail": [{"msg": str(self), "code": self.code}]}

    def in_openai_shape(self) -> object:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}


def forbidden() -> Declined:
    """The same whether or not the thing exists."""
    return Declined(403, "This needs the token of a member of the project, as a bearer token.")


async def send_json(send: Send, status: int, shape: object, headers: Headers) -> None:
    kind = (b"content-type", b"application/json")
    await send_whole(send, status, [kind, *headers], json.dumps(shape).encode())


async def send_whole(send: Send, status: int, headers: Headers, body: bytes = b"") -> None:
    headers = for_client(status, [*headers, (b"content-length", b"%d" % len(body))])
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
