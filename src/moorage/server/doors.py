"""A server's three ports, and what answers on each."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from moorage.control.control import Control
from moorage.server.api.app import create_app
from moorage.server.api.context import Activity
from moorage.server.console.entrance import Entrance
from moorage.server.console.site import Site
from moorage.server.errors import StartupError
from moorage.server.http import HttpServer, listen
from moorage.server.proxy.app import Proxy
from moorage.server.proxy.pool import Pool
from moorage.server.proxy.relay import Relay
from moorage.server.settings import Settings
from moorage.server.ssh.endpoint import SshEndpoint
from moorage.server.tls import Tls
from moorage.store.files import write_durably


@dataclass(frozen=True, slots=True)
class Doors:
    api: socket.socket
    """And the proxy."""
    console: socket.socket
    ssh: socket.socket

    async def serve(
        self,
        control: Control,
        pool: Pool,
        activity: Activity,
        closing: asyncio.Event,
        tls: Tls | None = None,
    ) -> None:
        """Until `closing` is set, and open requests have had their time."""
        policy, ssh = control.policy, SshEndpoint(self.ssh, control, activity)
        entrance = Entrance(
            policy, api_port=self.api.getsockname()[1], console_port=self.console.getsockname()[1]
        )
        api = create_app(control, activity, ssh, entrance)
        relay = Relay(control.traffic, pool, control.meters)
        proxy = Proxy(api, control.state, relay, policy.proxy_domain)
        async with asyncio.TaskGroup() as tasks:
            logins = tasks.create_task(ssh.serve())
            await asyncio.gather(
                HttpServer(proxy, closing, tls, policy.trusted_proxies).serve([self.api]),
                HttpServer(Site(api), closing, tls, policy.trusted_proxies).serve([self.console]),
            )
            logins.cancel()


@contextmanager
def open_doors(settings: Settings) -> Iterator[Doors]:
    home = settings.home
    wanted = {
        home.last_port: settings.port,
        home.last_console_port: settings.console_port,
        home.last_ssh_port: settings.ssh_port,
    }
    with ExitStack() as opened:
        yield Doors(
            *(opened.enter_context(_listen(settings.host, port, f)) for f, port in wanted.items())
        )


def _listen(host: str, port: int, file: Path) -> socket.socket:
    """Any free port is the last one again if it can be, since URLs and SSH settings have it."""
    if port:
        return listen(host, port)
    with suppress(FileNotFoundError, ValueError, StartupError):
        return listen(host, int(file.read_text()))
    listener = listen(host, 0)
    write_durably(file, str(listener.getsockname()[1]).encode())
    return listener
