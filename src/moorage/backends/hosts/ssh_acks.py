"""A TCP connection for AsyncSSH that acknowledges what it receives at once.

OpenSSH turns Nagle's algorithm off only once a session starts, which on a jump host is never. A
reply then waits for our acknowledgement of the packet before it, which Linux delays by 40 ms.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from typing import Any

_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)


class PromptAcks:
    """Passes for a tunnel, the one place where AsyncSSH lets us make the connection."""

    async def create_connection(
        self, session_factory: Callable[[], Any], remote_host: str, remote_port: int
    ) -> tuple[Any, Any]:
        transport, relay = await asyncio.get_running_loop().create_connection(
            lambda: _Relay(session_factory()), remote_host, remote_port
        )
        return transport, relay.ssh


class _Relay(asyncio.Protocol):
    def __init__(self, ssh: asyncio.Protocol) -> None:
        self.ssh = ssh

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = transport.get_extra_info("socket")
        self.ssh.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.ssh.data_received(data)
        if _QUICKACK:  # The option does not last, so it is set anew each time.
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)

    def eof_received(self) -> bool | None:
        return self.ssh.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ssh.connection_lost(exc)
