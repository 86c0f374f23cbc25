"""Several users want more of one fleet than it has."""

import asyncio
import random
from contextlib import suppress

from moorage.control.errors import Refused
from moorage.store import queries
from tests.simulation.cluster import SimulatedBatchSystem, SimulatedCluster, node
from tests.simulation.promises import Promises, require
from tests.simulation.queue_promises import QueuePromises
from tests.simulation.world import task

_GPUS = 4
_ACTIONS = 40


class Contention:
    def __init__(self, world, seed):
        self.world = world
        self.chance = random.Random(f"contention {seed}")
        self.promises = Promises(world)
        self.queue_promises = QueuePromises(world, "lab", _GPUS)
        self._has_limits = self.chance.random() < 0.5
        self._cluster_kind = (None, SimulatedCluster, None, SimulatedBatchSystem)[seed % 4]
        self._submitted = {}
        self._last_cycle = None

    async def play(self):
        world, chance = self.world, self.chance
        await world.start_server(local=False)
        rules = {
            "half_life": chance.choice([60, 86400]),
            "max_gpus_per_user": chance.choice([None, None, 2 * _GPUS]),
            "preemption": chance.random() < 0.5,
        }
        size = {"cpus": 8, "gpus": _GPUS, "blocks": _GPUS, "placement": "cluster"}
        count = chance.randint(2, 3)
        if kind := self._cluster_kind:
            nodes = (node(name, _GPUS) for name in "abc"[:count])
            await world.add_cluster(*nodes, kind=kind, name="lab", placement="cluster", queue=rules)
        else:
            await world.add_fleet("lab", count, queue=rules, **size)
        self._users = await world.add_users("ann", "bob", "cyd")
        asyncio.get_running_loop().after_each_step(self._look)
        actions = {self._submit: 88, self._change_priority: 4, self._stop: 4, self._crash: 4}
        for action in chance.choices(list(actions), list(actions.values()), k=_ACTIONS):
            await action()
            await world.pass_time(chance.choice([0.002, 2, 8]) * chance.random())
        for _ in range(100):
            await world.pass_time(30 * bool(world.state.runs))
        require(not world.state.runs, "no run is starved", f"{world.state.runs} never ended")
        self.promises.memory_is_the_database(await world.store.database.read(queries.live_rows))
        self.records = [await world.record(name) for name in self._submitted]
        self.promises.a_crash_loses_and_repeats_nothing(self.records, set())

    def _look(self):
        if self.world.is_up and self.promises.has_news():
            self.promises.after_step()
            self.queue_promises.no_quota_is_passed()
            cycle, self._last_cycle = self._last_cycle, self.world.control.writer.cycle
            if cycle is not self._last_cycle:
                self.queue_promises.after_commit()

    async def _submit(self):
        chance, name = self.chance, f"run-{len(self._submitted)}"
        gpus, nodes = chance.choices([(1, 1), (2, 1), (_GPUS, 1), (_GPUS, 2)], [12, 3, 3, 2])[0]
        seconds = chance.choice([3, 15, 60]) * (0.5 + chance.random())
        fields = {
            "resources": {"gpu": gpus, "cpu": "1.."},
            "nodes": nodes,
            "priority": chance.choice([0, 0, 0, 0, 0, 5, 9]),
            "max_duration": round(seconds * chance.uniform(0.9, 2)) if self._has_limits else None,
        }
        command, user = f"sleep {seconds:.3f}", chance.choice(self._users)
        self.promises.the_plan_is_the_decision(task(name, command, **fields), user)
        await self.world.submit(name, command, by=user, **fields)
        self._submitted[name] = (command, user, fields)

    async def _change_priority(self):
        for name in self._some_unfinished():
            command, user, fields = self._submitted[name]
            with suppress(Refused):  # It is stopping.
                changed = fields | {"priority": self.chance.choice([0, 9])}
                await self.world.submit(name, command, by=user, **changed)

    async def _stop(self):
        await self.world.stop(*self._some_unfinished())

    async def _crash(self):
        await self.world.crash_server()
        await asyncio.sleep(self.chance.choice([0, 20]))
        self.queue_promises.after_restart()
        await self.world.start_server(local=False)

    def _some_unfinished(self):
        names = sorted(run.name for run in self.world.state.runs.values())
        return self.chance.sample(names, min(len(names), 1))
