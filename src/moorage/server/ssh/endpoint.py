"""The SSH port. It is a bare socket until someone connects, since AsyncSSH takes much memory."""

import asyncio
import logging
import socket
from importlib import import_module
from urllib.parse import urlsplit

from moorage.control.control import Control
from moorage.server.api.context import Activity
from moorage.server.ssh.keys import Keys

logger = logging.getLogger(__name__)

MOST_STRANGERS = 100
"""Connections that have not logged in yet. Further ones are closed."""

_PAUSE_SECONDS = 0.1


class SshEndpoint:
    def __init__(self, listener: socket.socket, control: Control, activity: Activity) -> None:
        self.keys = Keys(control.store.vault)
        self._listener = listener
        self._port: int = listener.getsockname()[1]
        self._control = control
        self._activity = activity
        self._strangers: set[socket.socket] = set()

    def address_for(self, hostname: str) -> tuple[str, int]:
        """For a client that has reached the API under `hostname`."""
        stated = urlsplit(f"//{self._control.policy.ssh_address or ''}")
        return stated.hostname or hostname, stated.port or self._port

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    client, _ = await loop.sock_accept(self._listener)
                except OSError:
                    await asyncio.sleep(_PAUSE_SECONDS)  # We may be out of descriptors.
                    continue
                if len(self._strangers) >= MOST_STRANGERS:
                    client.close()
                else:
                    self._strangers.add(client)
                    tasks.create_task(self._serve_one(client))

    async def _serve_one(self, client: socket.socket) -> None:
        try:
            try:
                await asyncio.to_thread(import_module, "moorage.server.ssh.login")
                from moorage.server.ssh.login import log_in

                guest = await log_in(client, self._control, self._activity, self.keys)
            finally:
                self._strangers.discard(client)
            if guest:
                await guest.attend()
        except Exception:
            logger.exception("An SSH connection failed")
