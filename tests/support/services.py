"""Short ways to run services on simulated hosts."""

import asyncio

from moorage.model.attempt import AttemptStatus

SERVE = ("serve $PORT", "sleep 99999")
FIXED = ("serve 8000", "sleep 99999")
PROBED = {"probes": [{"type": "http", "url": "/health", "interval": 1}]}


async def deploy(world, *commands, name="web", seconds=2, **fields):
    await world.submit(name, *(commands or SERVE), **{"port": 8000} | fields)
    await world.pass_time(seconds)


def serving(world, name="web"):
    """The deployment of each replica that takes requests."""
    return [replica.deployment_num for replica in world.replicas(name) if replica.is_serving]


def waiting(world, name="web"):
    return sum(replica.status is AttemptStatus.SUBMITTED for replica in world.replicas(name))


class Clients:
    """Send requests at a steady rate, and keep what became of each."""

    def __init__(self, world, rps=10, seconds_each=0.3, name="web"):
        self._requests = []

        async def send():
            while True:
                self._requests.append(asyncio.create_task(world.request(name, seconds_each)))
                await asyncio.sleep(1 / rps)

        self._sending = asyncio.create_task(send())

    async def stop(self):
        """Returns the causes of those that failed."""
        self._sending.cancel()
        self.answers = await asyncio.gather(*self._requests)
        return {answer for answer in self.answers if isinstance(answer, str)}
