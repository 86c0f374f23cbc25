"""Each side of a job's door knows the other before a session begins."""

import asyncio
import queue

import pytest

from moorage.agent.slurm.door import Door, open_session

CALLERS = {
    "the login node": ("password", "countersign", True),
    "a caller without the password": ("another", "countersign", False),
    "a caller who finds another door there": ("password", "another one", False),
}


@pytest.mark.parametrize(("password", "countersign", "opens"), CALLERS.values(), ids=list(CALLERS))
async def test_sessions(password, countersign, opens):
    door, lines = Door("127.0.0.1", "password", "countersign"), queue.SimpleQueue()
    door.start(lines.put)
    secrets = {"password": password, "countersign": countersign}
    tunnel = await open_session({"address": "127.0.0.1", "port": door.port, **secrets})
    assert bool(tunnel) == opens
    if tunnel:
        tunnel.close()
    if password == "password":
        (await asyncio.to_thread(lines.get)).close()
    assert lines.empty()
