"""The real server, whose SSH hosts are simulated inside its own process.

So their work and memory count against it, and that of SSH and of an agent does not. A login
takes 50 ms, which is less than a real one.
`python -m benchmarks.simulated_hosts HOME` serves until it is ended.
"""

import asyncio
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from moorage.backends.executor import Ended, Ending, GpuUsage, Measurement, Started, Usage
from moorage.model.hardware import GIB
from moorage.server.main import serve
from moorage.server.settings import Settings
from moorage.wire.home import Home
from tests.simulation.machine import hardware

LOGIN_SECONDS = 0.05


class Host:
    """Its jobs run until they are stopped, so it needs no memory to outlive a server."""

    def __init__(self, hostname):
        self.host_keys = ("key",)
        self._name = hostname
        self._endings = {}

    async def describe(self):
        """A host named `8-17` has 8 GPUs."""
        gpus = int(self._name.partition("-")[0])
        return hardware(8 * gpus, gpus, name=self._name)

    async def list_attempts(self):
        return frozenset(self._endings)

    async def measure(self):
        gpus = {gpu.id: GpuUsage(97, 60 * GIB) for gpu in (await self.describe()).gpus}
        return Measurement({each: Usage(1.5, GIB) for each in self._endings}, gpus)

    async def start(self, launch):
        self._ending(launch.attempt_id)

    async def stop(self, attempt_id, grace_seconds):
        if not (ending := self._ending(attempt_id)).done():
            ending.set_result(Ended(datetime.now(UTC), Ending.STOPPED, 143))

    async def follow(self, attempt_id, offset):
        yield Started(datetime.now(UTC), "/work", None)
        yield await self._ending(attempt_id)

    async def forget(self, attempt_id):
        del self._endings[attempt_id]

    async def wait_broken(self):
        await asyncio.Future()

    def _ending(self, attempt_id):
        return self._endings.setdefault(attempt_id, asyncio.Future())


@asynccontextmanager
async def connect(home, store, route):
    await asyncio.sleep(LOGIN_SECONDS)
    yield Host(route[-1].hostname)


if __name__ == "__main__":
    settings = Settings(Home(Path(sys.argv[1])), token="token")
    serve(settings, on_ready=lambda where: print(where.url, flush=True), connect=connect)
