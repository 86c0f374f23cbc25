"""Uvicorn, under our control."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator, Sequence

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.server.errors import StartupError
from moorage.server.proxy.inbound import SCOPE_KEY, Inbound
from moorage.server.tls import Tls

_SHUTDOWN_GRACE_SECONDS = 3
_KEEPALIVE_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise StartupError(f"Cannot listen on {host}:{port}: {reason}.") from None
    # Connections inherit these. A client that vanished would otherwise hold its stream for good.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
    return listener


def url_of(listener: socket.socket, tls: Tls | None = None) -> str:
    """Where a client on this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _hanging_up_when_cancelled(app: ASGIApp) -> ASGIApp:
    """Uvicorn would take a request that our exit ends for a fault, and answer it with 500."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:
            scope[SCOPE_KEY].abort()

    return serve


class HttpServer(uvicorn.Server):
    """Serves until `closing` is set. Uvicorn's own loop would wake ten times a second."""

    def __init__(
        self,
        app: ASGIApp,
        closing: asyncio.Event,
        tls: Tls | None = None,
        trusted_proxies: Sequence[str] = (),
    ) -> None:
        config = uvicorn.Config(
            _hanging_up_when_cancelled(app),
            http=Inbound,
            ws="none",
            # By default any client on loopback could name its own address.
            proxy_headers=bool(trusted_proxies),
            forwarded_allow_ips=list(trusted_proxies),
            server_header=False,
            date_header=False,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
        )
        config.load()
        config.ssl = tls.context if tls else None
        super().__init__(config)
        self._closing = closing

    async def main_loop(self) -> None:
        await self._closing.wait()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
