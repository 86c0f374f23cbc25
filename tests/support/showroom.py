"""The real server on simulated hosts, in real time, with a team that has been busy for a week.

`python -m tests.support.showroom [team|large]` prints where it is, and serves until it is ended.
"""

import asyncio
import contextlib
import itertools
import json
import math
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import uvloop

from moorage.backends.executor import Ending
from moorage.control import fleets
from moorage.control.clock import Clock
from moorage.model.cloud import Catalog
from moorage.server import garbage
from moorage.server.api.context import Activity
from moorage.server.doors import Doors
from moorage.server.http import listen, url_of
from moorage.server.proxy.pool import Pool
from tests.simulation.cloud import OFFERS, ZONES, SimulatedCloud
from tests.simulation.cluster import SimulatedCluster, node
from tests.simulation.machine import Machine, hardware
from tests.simulation.world import World

HOUR = 3600
FOR_EVER = "sleep 9999999"
JOBS = ("finetune", "eval", "ablation", "distill", "embed", "reward-model", "tokenize", "probe")
STEP = "echo \x1b[32mINFO\x1b[0m step {0}/4000  loss \x1b[1m{1:.4f}\x1b[0m  lr 3.0e-04  41.2k tok/s"


class _LateClock(Clock):
    behind = timedelta()

    def read(self):
        return datetime.now(UTC) - self.behind


class _CloudOfToday(SimulatedCloud):
    """Its prices are read once, a week ago by the clock, and would be called old."""

    async def catalog(self):
        return Catalog(OFFERS, ZONES, datetime.now(UTC), self.reservations)


class Showroom(World):
    def __init__(self, folder):
        super().__init__(folder, 0, None)
        self.clock = _LateClock()

    def add_hosts(self, prefix, count, model, gpus=8):
        names = [f"{prefix}{number}" for number in range(count)]
        for name in names:
            self.machines[name] = Machine(hardware(8 * gpus, gpus, model, name), self.clock.now)
        return names

    async def run(self, user, name, gpus, *commands, model="H100", hours=None, **fields):
        resources = {"gpu": f"{model}:{min(gpus, 8)}", "cpu": "1.."}
        fields |= {"max_duration": hours and int(hours * HOUR), "resources": resources}
        fields |= {"nodes": gpus // 8} if gpus > 8 else {}
        commands = commands or (STEP.format(100, 2.31), FOR_EVER)
        await self.submit(name, *commands, by=self.people[user], **fields)

    async def team(self):
        self.clock.behind = timedelta(days=7)
        self.clusters["research"] = cluster = SimulatedCluster(
            [node(f"gpu-node-{n}", 4, "L40S") for n in "abc"], self.clock.now
        )
        self.machines["research"] = cluster
        self.clouds["aws"] = _CloudOfToday(self.machines, self.clock.now)
        self.clouds["aws"].boot_seconds = self.clouds["aws"].latency_seconds = lambda: 0.01
        await self._open("ann", "bob", "chen", "dara")
        rules = {"blocks": 8, "placement": "cluster", "settle_seconds": 0.1}
        await self.apply_fleet("h100", self.add_hosts("h", 6, "H100"), queue=True, **rules)
        await self.apply_fleet("a100", self.add_hosts("a", 4, "A100"), queue=True, **rules)
        await self.apply_cloud_fleet("0..", "kube", backends=["kubernetes"], queue=True)
        await self.apply_cloud_fleet("0..2", "burst", backends=["aws"], idle_duration="off")
        await self._past_week()
        await self.change(fleets.delete, ["burst"])
        await self._this_morning()
        cluster.hold("gpu-node-a", 2)
        cluster.hold("gpu-node-c", 3)
        await self.change(fleets.drain, "a100", [2])
        self.machines["a3"].cut()
        await self.pass_time(0.5)

    async def large(self):
        """1,000 hosts, with 1,000 runs that are running and 100 that wait."""
        await self._open(*(f"user-{number}" for number in range(10)))
        hosts = self.add_hosts("h", 1000, "H100")
        await self.apply_fleet("h100", hosts, blocks=8, queue=True, placement="cluster")
        sizes = [*self.chance.choices([2, 4, 8], k=1000), *[8 * 900] * 100]
        people = itertools.cycle(self.people)
        await asyncio.gather(*(self.run(next(people), f"run-{n}", g) for n, g in enumerate(sizes)))
        while sum(run.status == "running" for run in self.state.runs.values()) < 1000:
            await self.pass_time(0.2)

    async def _open(self, *names):
        await self.start_server(local=False, settle_seconds=0.1)
        self.people = dict(zip(names, await self.add_users(*names), strict=True))

    async def _past_week(self):
        chance, numbers = self.chance, itertools.count(1)
        for _ in range(13):
            for user in chance.choices(list(self.people), [5, 3, 2, 1], k=3):
                name = f"{chance.choice(JOBS)}-{next(numbers)}"
                await self.run(user, name, chance.choice([1, 2, 4, 8]), fleets=["h100"])
            rented = {"fleets": ["burst"], "resources": {"gpu": "1.."}}
            await self.submit(f"batch-{next(numbers)}", FOR_EVER, by=self.people[user], **rented)
            while any(run.status != "running" for run in self.state.runs.values()):
                await self.pass_time(0.02)
            for job in [job for machine in self.machines.values() for job in machine.live_jobs]:
                self.clock.behind -= timedelta(hours=3)
                job.end(Ending.EXITED, exit_status=chance.choice([0, 0, 0, 0, 0, 1]))
            while self.state.runs:
                await self.pass_time(0.02)

    async def _this_morning(self):
        self.clock.behind = timedelta(hours=3)
        steps = (STEP.format(n * 20, 1.2 + 2 * math.exp(-n / 30)) for n in range(1, 120))
        await self.run("ann", "pretrain-7b", 16, *steps, FOR_EVER, hours=48)
        for user, name, gpus, model, hours in (
            ("bob", "finetune-mistral", 4, "H100", 8),
            ("chen", "reward-model", 4, "H100", 24),
            ("dara", "distill-small", 8, "H100", 4.5),
            ("bob", "eval-mmlu", 2, "H100", 4),
            ("ann", "ablation-rope", 4, "H100", 12),
            ("chen", "probe-layers", 2, "H100", 6),
            ("bob", "embed-docs", 4, "H100", 4),
            ("chen", "rl-rollouts", 4, "A100", 12),
            ("dara", "tokenize-web", 2, "A100", 5),
            ("ann", "notebook", 1, "A100", None),
            ("bob", "sft-code", 4, "A100", 10),
            ("dara", "whisper-batch", 2, "L40S", 9),
        ):
            self.clock.behind -= timedelta(minutes=11)
            await self.run(user, name, gpus, model=model, hours=hours)
            await self.pass_time(0.05)
        await self.run("chen", "chat-api", 1, "serve 80", FOR_EVER, model="A100", port=80)
        for user, name, gpus, hours in (
            ("dara", "train-moe", 16, 20),
            ("chen", "eval-long-context", 4, 6),
            ("ann", "pretrain-13b", 32, 72),
        ):
            await self.pass_time(0.05)
            self.clock.behind -= timedelta(minutes=14)
            await self.run(user, name, gpus, hours=hours)
        self.clock.behind = timedelta()


async def _serve(scene, folder):
    garbage.collect_only_the_young()  # As a real server does.
    room = Showroom(folder)
    await getattr(room, scene)()
    doors = Doors(*(listen("127.0.0.1", 0) for _ in range(3)))
    print(json.dumps({"url": url_of(doors.console), "api_url": url_of(doors.api)}), flush=True)
    await doors.serve(room.control, Pool(room.control.traffic.connect), Activity(), asyncio.Event())


@contextlib.contextmanager
def open_showroom(scene="team"):
    """The console's URL. The admin's token is `token`, and ann's is `token of ann`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __name__, scene, folder]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
        ) as child:
            try:
                yield json.loads(child.stdout.readline())["url"]
            finally:
                child.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if sys.argv[2:] else None) as data:
        uvloop.run(_serve(sys.argv[1] if sys.argv[1:] else "team", Path(data)))
