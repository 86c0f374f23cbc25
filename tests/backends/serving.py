"""Starts replicas of `replica.py`, and talks to them."""

import asyncio
import contextlib
import itertools
import os
from pathlib import Path

from moorage.backends.executor import Launch, Listening, Started
from tests.backends.launches import PATIENCE_SECONDS, output_until

_PROGRAM = Path(__file__).with_name("replica.py").read_text()
# Below the ports that the agent or the kernel picks, and apart from those of other workers.
_PORTS = itertools.count(11000 + os.getpid() % 80 * 100)


def unused_port():
    return next(_PORTS)


def replica(name, port, address="127.0.0.1", *, may_differ=False, **fields):
    command = ("/bin/sh", "-c", 'exec /usr/bin/python3 -S -c "$@"', "sh", _PROGRAM, address, name)
    listening = Listening(port, may_differ)
    return Launch(name, command, env={"PORT": str(port)}, listening=listening, **fields)


async def started(executor, attempt_id):
    """Its `Started`, once it listens."""
    await output_until(executor, b"listening", attempt_id)
    async with contextlib.aclosing(executor.follow(attempt_id, 0)) as facts:
        return await anext(fact async for fact in facts if isinstance(fact, Started))


async def serve(executor, launch):
    await executor.start(launch)
    return await started(executor, launch.attempt_id)


@contextlib.asynccontextmanager
async def calling(executor, attempt_id, port, wish):
    async with asyncio.timeout(PATIENCE_SECONDS):
        stream = await executor.connect(attempt_id, port)
        reader, writer = await asyncio.open_connection(sock=stream)
        try:
            writer.write(wish + b"\n")
            yield reader, writer
        finally:
            writer.transport.abort()


async def name_at(executor, attempt_id, port):
    """The replica's name and its `PORT`. Empty if nothing listens, in whichever way that shows."""
    with contextlib.suppress(ConnectionError):
        async with calling(executor, attempt_id, port, b"name") as (reader, _):
            return (await reader.read()).decode()
    return ""
