"""Reaches a port of a host through a channel of the SSH connection that is already there."""

import contextlib
import re
from collections.abc import AsyncIterator

from moorage.backends.hosts.ssh_library import asyncssh
from moorage.backends.hosts.ssh_login import Hop, broken_link
from moorage.backends.relay import CHUNK_BYTES, Stream

# A slow reader has us hold up to twice this.
_WINDOW_BYTES = 1024**2
# An sshd tells why it could not connect only in the words of its C library.
_NOBODY_THERE = re.compile("refused|family|assign|unreachable|not known", re.IGNORECASE)


@contextlib.asynccontextmanager
async def forward(host: Hop, address: str, port: int) -> AsyncIterator[Stream]:
    try:
        reader, writer = await host.connection.open_connection(address, port, window=_WINDOW_BYTES)
    except (asyncssh.Error, OSError) as error:
        raise _explain(error, host, port) from None
    # With nothing queued behind a finished `send`, the abort below loses nothing.
    writer.channel.set_write_buffer_limits(0)
    try:
        yield _Channel(reader, writer)
    finally:
        writer.channel.abort()


class _Channel:
    def __init__(
        self, reader: asyncssh.SSHReader[bytes], writer: asyncssh.SSHWriter[bytes]
    ) -> None:
        self._reader = reader
        self._writer = writer

    async def receive(self) -> bytes:
        try:
            return await self._reader.read(CHUNK_BYTES)
        except (asyncssh.Error, OSError) as error:
            raise ConnectionResetError from error

    async def send(self, data: bytes) -> None:
        try:
            self._writer.write(data)
            await self._writer.drain()
        except (asyncssh.Error, OSError) as error:
            raise ConnectionResetError from error

    def end_sending(self) -> None:
        self._writer.write_eof()


def _explain(error: Exception, host: Hop, port: int) -> Exception:
    if not isinstance(error, asyncssh.ChannelOpenError) or host.connection.is_closed():
        return broken_link(host.name)
    if error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
        return ConnectionError(
            f"Host {host.name} won't forward to port {port}. Allow that in its sshd_config"
            " (AllowTcpForwarding, PermitOpen) and in the key's options."
        )
    kind = ConnectionRefusedError if _NOBODY_THERE.search(error.reason) else ConnectionError
    reason = "".join(filter(str.isprintable, error.reason[:100]))
    return kind(f"Host {host.name} can't reach its port {port}: {reason}.")
