"""A job's output as dstack's client reads it while attached: a WebSocket on a port of the job."""

import asyncio
import re
from contextlib import aclosing
from datetime import UTC, datetime
from urllib.parse import parse_qs

from moorage.backends.hosts.ssh_library import asyncssh
from moorage.server.api.logs import follow_output
from moorage.server.pumps import first_of
from moorage.server.visits import Visit
from moorage.server.websocket import WebSocket

PORT = 10999

_HANDSHAKE_SECONDS = 30
_HANDSHAKE = re.compile(
    r"GET /logs_ws(?:\?(\S*))? HTTP/1\.1\r.*?\n(?i:sec-websocket-key): *(\S+)", re.DOTALL
)


async def serve(
    visit: Visit, reader: asyncssh.SSHReader[bytes], writer: asyncssh.SSHWriter[bytes]
) -> None:
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            head = await reader.readuntil(b"\r\n\r\n")
        if not (handshake := _HANDSHAKE.match(head.decode())):
            raise ValueError
        offset = await _offset(visit, parse_qs(handshake[1] or "").get("start_time", []))
    except (EOFError, ValueError, OverflowError):
        writer.write(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
        return
    client = WebSocket(reader, writer, handshake[2])

    async def send_all() -> None:
        output = follow_output(visit.control, visit.activity, visit.attempt.id, offset)
        async with aclosing(output):
            async for data in output:
                await client.send(data)

    await first_of(send_all(), client.ignore_all())
    await client.close()


async def _offset(visit: Visit, start_times: list[str]) -> int:
    if not start_times:
        return 0
    start = datetime.fromisoformat(start_times[0])
    timeline = await asyncio.to_thread(visit.control.store.logs.timeline, visit.attempt.id)
    return timeline.offset_at(start if start.tzinfo else start.replace(tzinfo=UTC))
