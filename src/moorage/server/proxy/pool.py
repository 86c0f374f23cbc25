"""Connections to replicas: new ones, and those that wait for their next request."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import partial

from moorage.server.proxy.outbound import Outbound

Connect = Callable[[str], Awaitable[socket.socket]]
"""To the port of the replica with this attempt's id."""

CONNECT_SECONDS = 15
IDLE_SECONDS = 4

# Servers end idle connections after 2s or more, and a request that crosses that end is lost.
_FRESH_SECONDS = 1


class Pool:
    """A connection leaves when either side closes it, so a replica that is gone has none."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._loop = asyncio.get_running_loop()
        self._idle: dict[str, dict[Outbound, None]] = {}
        """By attempt, with the most recently used last."""
        self._sweep: asyncio.TimerHandle | None = None

    async def open(self, attempt_id: str) -> Outbound:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                sock = await self._connect(attempt_id)
        except TimeoutError:
            raise ConnectionError(f"it took no connection within {CONNECT_SECONDS}s") from None
        loop, new = self._loop, partial(Outbound, partial(self._forget, attempt_id))
        if sock.family == socket.AF_UNIX:
            _, outbound = await loop.create_unix_connection(new, sock=sock)
        else:
            _, outbound = await loop.create_connection(new, sock=sock)
        if outbound.transport.is_closing():
            raise ConnectionError("it closed the connection without a reply")
        return outbound

    def take(self, attempt_id: str, *, can_resend: bool) -> Outbound | None:
        idle = self._idle.get(attempt_id)
        while idle:
            outbound = next(reversed(idle))
            if not can_resend and self._loop.time() - outbound.idle_since > _FRESH_SECONDS:
                break
            del idle[outbound]
            if outbound.is_reusable:
                return outbound
        return None

    def keep(self, attempt_id: str, outbound: Outbound) -> None:
        outbound.idle_since = self._loop.time()
        self._idle.setdefault(attempt_id, {})[outbound] = None
        if not self._sweep:
            self._sweep = self._loop.call_later(1, self._close_unused)

    def close(self) -> None:
        for idle in self._idle.values():
            for outbound in list(idle):
                outbound.transport.abort()

    def _forget(self, attempt_id: str, outbound: Outbound) -> None:
        self._idle.get(attempt_id, {}).pop(outbound, None)

    def _close_unused(self) -> None:
        self._idle = {attempt_id: idle for attempt_id, idle in self._idle.items() if idle}
        too_old = self._loop.time() - IDLE_SECONDS
        for idle in self._idle.values():
            for outbound in [each for each in idle if each.idle_since < too_old]:
                outbound.transport.close()
        self._sweep = self._loop.call_later(1, self._close_unused) if self._idle else None
