"""The real control, placement and store, on virtual time and simulated machines."""

import asyncio
import functools
import inspect
import random
import tempfile
from contextlib import suppress
from pathlib import Path

from moorage.control import runs
from moorage.control.admission import admit, effective
from moorage.control.bootstrap import bootstrap
from moorage.control.control import Control
from moorage.control.plan import plan_run
from moorage.control.runs import Caller
from moorage.control.why import why
from moorage.model.run_spec import RunSpec
from moorage.placement.offers import View
from moorage.store.store import Store
from tests.simulation.machine import Machine, hardware
from tests.simulation.virtual_time import VirtualClock, VirtualLoop, now

# A commit there costs no disk write.
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def task(name, *commands, **fields):
    configuration = {"type": "task", "name": name, "commands": commands or ["true"], **fields}
    return effective(RunSpec.model_validate({"configuration": configuration}))


class World:
    def __init__(self, folder, seed):
        self.chance = random.Random(seed)
        self.clock = VirtualClock(self.chance)
        self.store = Store(folder)
        self.machines = {"local": Machine(hardware(), now)}
        self.control = None
        self._server = None

    @property
    def state(self):
        return self.control.state

    @property
    def caller(self):
        (user,), (project,) = self.state.users.values(), self.state.projects.values()
        return Caller(user, project)

    async def start_server(self, *, local=True):
        self.control = await Control.load(self.store, self.clock)
        connect = lambda instance: self.machines[instance.hostname].connect()  # noqa: E731
        self._server = asyncio.create_task(self.control.run(connect))
        await self.write(bootstrap, "token", local_hostname="local" if local else None)
        await self.pass_time(1)

    async def crash_server(self):
        self._server.cancel()
        with suppress(asyncio.CancelledError):
            await self._server

    async def pass_time(self, seconds):
        await asyncio.wait([self._server], timeout=seconds)
        if self._server.done() and not self._server.cancelled():
            self._server.result()

    async def write(self, command, *arguments, **options):
        return await self.control.writer.write(command, *arguments, **options)

    async def submit(self, name, *commands, **fields):
        spec = task(name, *commands, **fields)
        admit(self.state, self.store.uploads, self.caller, spec, planning=False)
        return await self.write(runs.apply, self.caller, spec, seen=None, force=True)

    def plan(self, name, *commands, **fields):
        with self.control.writer.rehearsal() as tx:
            return plan_run(tx, self.caller, task(name, *commands, **fields), View())

    async def stop(self, *names, abort=False):
        await self.write(runs.stop, self.caller, names, abort=abort)

    async def record(self, name):
        return await self.control.find_run(self.caller, name=name)

    async def statuses(self, *names):
        return [str((await self.record(name)).run.status) for name in names]

    async def why(self, name):
        record = await self.record(name)
        return why(record, self.state, self.control.writer.cycle, self.clock.now())

    async def output(self, name):
        return [self.store.logs.read(a.id, 0, -1) for a in (await self.record(name)).attempts]


def run_in_world(scenario, seed=0):
    async def main(folder):
        world = World(folder, seed)
        try:
            await scenario(world)
        finally:
            world.store.close()

    with (
        tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder,
        asyncio.Runner(loop_factory=VirtualLoop) as runner,
    ):
        runner.run(main(Path(folder)))


def simulated(test):
    """Run an async test on virtual time. Its first argument is a world whose server is up."""

    @functools.wraps(test, assigned=("__name__", "__doc__", "__module__"))
    def run(**arguments):
        async def scenario(world):
            await world.start_server()
            await test(world, **arguments)

        run_in_world(scenario)

    del run.__wrapped__
    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run
