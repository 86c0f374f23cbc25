"""Sending a probe's request to a replica."""

import asyncio
from contextlib import suppress

from moorage.server.proxy.headers import as_target, head
from moorage.server.proxy.pool import Pool
from moorage.spec.serving import Probe

_READ_BYTES = 64 * 1024
# The reply may be a stream with no end, and a probe's `timeout` as short as 1s.
_READ_SECONDS = 0.25


async def ask(pool: Pool, attempt_id: str, probe: Probe) -> int:
    """The reply's status. The connection is a new one, since that is part of what is probed."""
    request = _request(probe)
    outbound = await pool.open(attempt_id)
    try:
        outbound.begin(request)
        await outbound.head()
        read_bytes = 0
        # Hanging up on a short reply would put a broken pipe in the application's log.
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_READ_SECONDS):
                while not outbound.is_read and read_bytes < _READ_BYTES:
                    read_bytes += len(await outbound.read())
        return outbound.status
    finally:
        outbound.transport.abort()


def _request(probe: Probe) -> bytes:
    body = (probe.body or "").encode()
    method = probe.method or ("post" if body else "get")
    ours = {b"connection": b"close"}
    if body or method in ("post", "put", "patch"):
        ours[b"content-length"] = b"%d" % len(body)
    given = [(each.name.lower().encode(), each.value.encode()) for each in probe.headers]
    if b"host" not in dict(given):
        given.insert(0, (b"host", b"localhost"))
    framing = (b"connection", b"content-length", b"transfer-encoding")
    headers = [header for header in given if header[0] not in framing] + list(ours.items())
    start_line = b"%b %b HTTP/1.1" % (method.upper().encode(), as_target(probe.url or "/"))
    return head(start_line, headers) + body
