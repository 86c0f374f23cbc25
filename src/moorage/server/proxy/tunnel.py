"""An open WebSocket, as bytes in both directions.

No frame is parsed or held, so subprotocols, extensions, pings and close codes are between the two
ends, and a message may have any size.
"""

import asyncio

from moorage.server.proxy.inbound import Inbound
from moorage.server.proxy.outbound import Outbound


async def tunnel(inbound: Inbound, outbound: Outbound, reply_head: bytes) -> None:
    """Until either end closes."""
    client, replica = inbound.transport, outbound.transport
    if replica.is_closing():
        raise ConnectionError("it closed the connection in mid-reply")
    ended = asyncio.Event()
    early = inbound.leave_http()
    client.set_protocol(_End(inbound, replica, ended))
    replica.set_protocol(_End(outbound, client, ended))
    replica.resume_reading()
    client.write(reply_head + outbound.early)
    replica.write(early)
    await ended.wait()


class _End(asyncio.Protocol):
    def __init__(
        self, former: asyncio.Protocol, other: asyncio.Transport, ended: asyncio.Event
    ) -> None:
        self._former = former
        self._other = other
        self._ended = ended

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._other.close()
        self._ended.set()
        self._former.connection_lost(exc)
