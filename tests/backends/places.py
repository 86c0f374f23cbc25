"""Where a real executor can run an attempt. `conftest.py` has a fixture for each."""

import asyncio
import os
from typing import NamedTuple

import pytest

from moorage.backends.executor import Container
from tests.backends.launches import PATIENCE_SECONDS
from tests.backends.serving import replica

MIB = 1024**2
# Far more than all the buffers on the way.
BOUND_BYTES = 256 * MIB


class Place(NamedTuple):
    connect: object
    container: Container | None = None
    is_on_host_network: bool = True
    has_half_close: bool = True

    def replica(self, name, port, address=None, **fields):
        usual = "0.0.0.0" if self.container and not self.container.host_network else "127.0.0.1"
        return replica(name, port, address or usual, **{"container": self.container, **fields})


def on(*places):
    return pytest.mark.parametrize("place", places, indirect=True)


def holdings():
    return len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)
