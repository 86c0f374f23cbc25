"""This machine as a host: the agent is a subprocess."""

import asyncio
import contextlib
import errno
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import uv

from moorage.agent.protocol import MAX_FRAME_BYTES
from moorage.backends.executor import Executor, Unreachable
from moorage.backends.hosts.bundle import PYTHON_OPTIONS, Bundle
from moorage.backends.hosts.connection import open_connection
from moorage.backends.hosts.executor import HostExecutor

_EXIT_TIMEOUT_SECONDS = 5
# The last three are what a machine without IPv6 says to ::1.
_NOBODY_THERE = (errno.ECONNREFUSED, errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.ENETUNREACH)


@contextlib.asynccontextmanager
async def connect_local(folder: Path, epoch: int = 0) -> AsyncIterator[Executor]:
    """Start an agent that keeps its state in `folder`. Its jobs go on after the block ends."""
    folder = folder.absolute()
    try:
        zipapp = await asyncio.to_thread(_install_agent, folder)
        agent = await asyncio.create_subprocess_exec(
            *(sys.executable, *PYTHON_OPTIONS, str(zipapp), str(folder)),
            f"--uv={uv.find_uv_bin()}",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=MAX_FRAME_BYTES,
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(f"The agent on this machine failed to start: {error}.") from error
    assert agent.stdin
    assert agent.stdout
    try:
        async with open_connection(agent.stdout, agent.stdin, "this machine", epoch) as connection:
            yield HostExecutor(connection, _dial)
    finally:
        agent.stdin.close()
        try:
            async with asyncio.timeout(_EXIT_TIMEOUT_SECONDS):
                await agent.stdout.read()
                await agent.wait()
        except TimeoutError:
            agent.kill()
            await agent.wait()


async def _dial(address: str, port: int) -> socket.socket:
    try:
        with contextlib.ExitStack() as on_failure:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            stream = on_failure.enter_context(socket.socket(family))
            stream.setblocking(False)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(stream, (address, port))
            on_failure.pop_all()
    except OSError as error:
        kind = ConnectionRefusedError if error.errno in _NOBODY_THERE else ConnectionError
        raise kind(f"Port {port} can't be reached: {os.strerror(error.errno or 0)}.") from None
    return stream


def _install_agent(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    bundle = Bundle.of_agent()
    zipapp = folder / bundle.file_name
    if not zipapp.exists():
        # The name vouches for the content, so it appears only once that is whole and durable.
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            draft = Path(drafts, zipapp.name)
            with draft.open("wb") as file:
                file.write(bundle.build())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(zipapp)
    return zipapp
