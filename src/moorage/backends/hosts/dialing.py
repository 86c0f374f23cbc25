"""Which of a host's addresses leads to an attempt's port."""

import socket
from collections.abc import Awaitable, Callable

from moorage.agent.protocol import Whereabouts

Dial = Callable[[str, int], Awaitable[socket.socket]]
"""Connects as the host itself would. `ConnectionRefusedError` means that nothing answers there."""


class Route:
    def __init__(self, whereabouts: Whereabouts) -> None:
        address = whereabouts["address"]
        self._addresses = [address] if address else ["127.0.0.1", "::1"]
        self._published = dict(whereabouts["published"]) if whereabouts["published"] else None
        self._is_contained = bool(address)

    async def open(self, dial: Dial, port: int) -> socket.socket | None:
        """None if the port may yet be reached from inside the container."""
        outer_port = port if self._published is None else self._published.get(port)
        if outer_port is None:
            return None
        for address in tuple(self._addresses):
            try:
                stream = await dial(address, outer_port)
            except ConnectionRefusedError:
                continue
            self._addresses.sort(key=lambda each: each != address)  # The next one starts here.
            return stream
        if self._is_contained:
            return None
        raise ConnectionRefusedError(f"Nothing listens on port {port}.")
