"""Sweeps and pipelines on a small fleet, among failures, stops, retries and crashes."""

import asyncio
import random
from contextlib import suppress

from moorage.control.errors import Refused
from moorage.store import queries
from tests.simulation.promises import Promises, require

_ACTIONS = 14


class Succession:
    def __init__(self, world, seed):
        self.world = world
        self.chance = random.Random(f"succession {seed}")
        self.promises = Promises(world)
        self._submitted = {}
        self._widest = {}
        self._begun = []

    async def play(self):
        world, chance = self.world, self.chance
        await world.start_server(local=False)
        await world.add_fleet("lab", 1, cpus=6, gpus=3, blocks=3, queue=chance.random() < 0.5)
        self._machine = world.machines["lab0"]
        self._machine.on_command = self._never_before_what_it_comes_after
        asyncio.get_running_loop().after_each_step(self._look)
        actions = {
            self._submit: 60,
            self._stop: 8,
            self._retry: 12,
            self._widen: 8,
            self._crash: 12,
        }
        for action in chance.choices(list(actions), list(actions.values()), k=_ACTIONS):
            with suppress(Refused):
                await action()
            await world.pass_time(chance.choice([0.002, 2, 20]) * chance.random())
        await world.pass_time(1)
        self.promises.memory_is_the_database(await world.store.database.read(queries.live_rows))
        await world.pass_time(2000)
        require(not world.state.runs, "nothing is stuck", f"{world.state.runs} never ended")
        self.records = [await world.record(name) for name in self._submitted]
        for record in (each for each in self.records if each.run.is_sweep):
            name, size = record.run.name, len(self._submitted[record.run.name]["matrix"]["CODE"])
            is_whole = record.members == {"done": size}
            what = f"{name} is {record.run.status}, with {record.members}"
            require(sum(record.members.values()) == size, "a sweep tells the truth", what)
            is_true = (record.run.status == "done") == is_whole or record.run.reason.is_users_wish
            require(is_true, "a sweep tells the truth", what)
        for name, done_at in self._begun:
            require(all(done_at.values()), "never before what it comes after", f"{name}: {done_at}")

    def _look(self):
        if self.world.is_up and self.promises.has_news():
            self.promises.after_step()
            self._never_more_than_max_parallel()
            self._members_take_their_seats_in_order()

    def _never_more_than_max_parallel(self):
        names = [job.launch.env["DSTACK_RUN_NAME"] for job in self._machine.live_jobs]
        for sweep, most in self._widest.items():
            live = [name for name in names if name.startswith(f"{sweep}_")]
            require(len(live) <= most, "never more than `max_parallel`", f"{live} pass {most}")

    def _members_take_their_seats_in_order(self):
        state = self.world.state
        members = [run for run in state.runs.values() if run.sweep_id]
        for seated in (run for run in members if run.status in ("provisioning", "running")):
            passed = [
                run.name
                for run in members
                if run.sweep_id == seated.sweep_id
                and run.member_num < seated.member_num
                and run.status in ("pending", "submitted")
            ]
            require(not passed, "members start in order", f"{seated.name} overtook {passed}")

    def _never_before_what_it_comes_after(self, job):
        """It notes what the machine has seen succeed. An exception here would be the job's."""
        name = job.launch.env["DSTACK_RUN_NAME"]
        succeeded = {
            each.launch.env["DSTACK_RUN_NAME"]
            for each in self._machine.jobs.values()
            if each.ended and each.ended.exit_status == 0
        }
        earlier = self._submitted[name.partition("_")[0]]["after"]
        needed = (part for each in earlier for part in self._parts_of(each))
        self._begun.append((name, {part: part in succeeded for part in needed}))

    def _parts_of(self, name):
        matrix = self._submitted[name].get("matrix")
        return [f"{name}_{num}" for num in range(len(matrix["CODE"]))] if matrix else [name]

    async def _submit(self):
        chance, name = self.chance, f"run-{len(self._submitted)}"
        codes = chance.choices([0, 1], [12, 1], k=chance.randint(1, 5))
        fields = {"resources": {"gpu": 1, "cpu": "1.."}, "after": self._some(self._submitted, 2)}
        if chance.random() < 0.6:
            self._widest[name] = chance.randint(1, 4)
            fields |= {"matrix": {"CODE": codes}, "max_parallel": self._widest[name]}
        else:
            fields |= {"env": {"CODE": codes[0]}}
        self._submitted[name] = fields
        await self._apply(name)

    async def _apply(self, name):
        await self.world.submit(name, "sleep 7", "exit $CODE", **self._submitted[name])

    async def _widen(self):
        live = {run.name for run in self.world.state.runs.values()}
        for name in self._some(live & self._widest.keys()):
            self._widest[name] += 1
            self._submitted[name]["max_parallel"] += 1
            await self._apply(name)

    async def _stop(self):
        await self.world.stop(*self._some(run.name for run in self.world.state.runs.values()))

    async def _retry(self):
        for name in self._some(self._widest):
            await self.world.control.retry_sweep(self.world.caller, name)

    async def _crash(self):
        await self.world.crash_server()
        await asyncio.sleep(self.chance.choice([0, 20]))
        await self.world.start_server(local=False)

    def _some(self, names, most=None):
        """One, or up to `most`."""
        names, count = sorted(names), self.chance.randint(0, most) if most else 1
        return self.chance.sample(names, min(len(names), count))
