"""The real control, placement and store, on virtual time and simulated machines."""

import asyncio
import functools
import inspect
import random
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from moorage.control import fleets, projects, runs, users
from moorage.control.admission import effective
from moorage.control.bootstrap import bootstrap
from moorage.control.control import Control
from moorage.control.main import run_control
from moorage.control.plan import plan_run
from moorage.control.policy import Policy
from moorage.control.runs import Caller
from moorage.control.traffic import NoReplica
from moorage.control.why_tied import explain_run
from moorage.model.account import Role
from moorage.model.run_spec import RunSpec
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView
from moorage.placement.listing import View
from moorage.server.views.fleets import fleet_view
from moorage.spec.fleet import Fleet
from moorage.store.store import Store
from tests.simulation.cloud import SimulatedCloud
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.machine import Machine, hardware
from tests.simulation.virtual_time import VirtualClock, VirtualLoop, now

# A commit there costs no disk write.
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def task(name, *commands, **fields):
    """Or, given a `port`, a service."""
    configuration = {"type": "service" if "port" in fields else "task", "name": name, **fields}
    if "groups" not in fields and configuration["type"] != "dev-environment":
        configuration["commands"] = commands or ["true"]
    return effective(RunSpec.model_validate({"configuration": configuration}))


def ssh_fleet(name, hostnames, **fields):
    login = {"user": "root", "identity_file": "id", "ssh_key": {"public": "a", "private": "KEY"}}
    ssh_config = login | {"hosts": hostnames} | fields.pop("ssh_config", {})
    return Fleet.model_validate({"name": name, "ssh_config": ssh_config, **fields})


class World:
    def __init__(self, folder, seed, database_url):
        self.chance = random.Random(seed)
        self.clock = VirtualClock(self.chance)
        self.store = Store(folder, database_url)
        self.machines = {"local": Machine(hardware(), now)}
        self.clusters = {}
        self.clouds = {}
        self.receivers = {}
        """By the URL of a webhook."""
        self.projects_of = defaultdict(lambda: {"main"})
        """By the key of a cluster or a cloud."""
        self.names = ("admin", "main")
        """The user who acts, and in which project."""
        self.policy = Policy(min_free_disk=0)
        self.control = None
        self.is_up = False
        self._server = None

    @property
    def state(self):
        return self.control.state

    @property
    def caller(self):
        user, project = self.names
        return Caller(self.state.user_named(user), self.state.project_named(project))

    async def start_server(self, *, local=True, settle_seconds=1, token="token"):
        self.control = await Control.load(self.store, self.clock, self.policy)
        clusters = {
            ClusterView(each.backend, key, 10, self.projects_of[key]): each.open
            for key, each in self.clusters.items()
        }
        clouds = {
            CloudView("aws", self.projects_of[key]): each for key, each in self.clouds.items()
        }
        self._server = asyncio.create_task(
            run_control(self.control, self._connect, clusters, self._ask, clouds, self.post)
        )
        await self.write(bootstrap, token, local_hostname="local" if local else None)
        self.is_up = True
        await self.pass_time(settle_seconds)

    async def act_as(self, user, project="main"):
        """Either is created if it is missing. A new user is a manager there, and no admin."""

        def add(tx):
            admin = tx.state.user_named("admin")
            projects.create_missing(tx, [project])
            if tx.state.user_named(user) is None:
                users.create(tx, admin, user, user, is_admin=False, email=None, is_active=True)
                projects.add_members(tx, admin, project, [(user, Role.MANAGER)])

        await self.write(add)
        self.names = (user, project)

    def _connect(self, route):
        return self.machines[route[-1].hostname if route else "local"].connect(route)

    async def post(self, url, body):
        return await self.receivers[url].receive(body)

    def job(self, attempt_id):
        return next(m.jobs[attempt_id] for m in self.machines.values() if attempt_id in m.jobs)

    async def _ask(self, attempt_id, probe):
        await asyncio.sleep(0.001)
        job = self.job(attempt_id)
        if job.ended or job.status is None:
            raise ConnectionError("nothing listens")
        return job.status

    async def request(self, name, seconds=0):
        """As the proxy would. Returns the job that answered, or why none did."""
        run = self.state.run_named(self.caller.project.id, name)
        with self.control.traffic.visit(run.id) as visit:
            try:
                job = self.job(await visit.replica())
            except NoReplica as refusal:
                return str(refusal)
            was_listening = job.status is not None
            await asyncio.sleep(seconds)
            return job if was_listening and not job.ended else "cut off"

    def replicas(self, name):
        return self.state.unfinished_of(self.state.run_named(self.caller.project.id, name))

    def add_machines(self, prefix, count, **size):
        names = [f"{prefix}{number}" for number in range(count)]
        self.machines |= {name: Machine(hardware(name=name, **size), now) for name in names}
        return names

    async def apply_fleet(self, name, hostnames, *, settle_seconds=1, **fields):
        configuration = ssh_fleet(name, hostnames, **fields)
        await self.change(fleets.apply, configuration, self.store.vault, seen=None, force=True)
        await self.pass_time(settle_seconds)

    async def add_fleet(self, name, hosts, *, cpus=2, gpus=0, **fields):
        """Instance `NAME-0` is the machine `NAME0`."""
        await self.apply_fleet(name, self.add_machines(name, hosts, cpus=cpus, gpus=gpus), **fields)

    async def add_cluster(self, *nodes, kind=SimulatedCluster, **fields):
        """And a fleet `kube` on it. The server is restarted, to read its settings again."""
        cluster = self.clusters["lab"] = self.machines["lab"] = kind(nodes, now)
        await self.crash_server()
        await self.start_server(local=False)
        configuration = Fleet.model_validate({"name": "kube", "nodes": "0..", **fields})
        await self.change(fleets.apply, configuration, self.store.vault, seen=None, force=True)
        return cluster

    async def add_cloud(self, nodes="0..", **fields):
        """And a fleet `cloud` in it. The server is restarted, to read its settings again."""
        cloud = self.clouds["aws"] = SimulatedCloud(self.machines, now)
        await self.crash_server()
        await self.start_server(local=False)
        if nodes:
            await self.apply_cloud_fleet(nodes, **fields)
        return cloud

    async def apply_cloud_fleet(self, nodes, name="cloud", **fields):
        configuration = Fleet.model_validate({"name": name, "nodes": nodes, **fields})
        await self.change(fleets.apply, configuration, self.store.vault, seen=None, force=True)

    def instances(self, fleet):
        return fleet_view(fleets.find(self.state, self.caller, fleet), self.state)["instances"]

    async def change(self, command, *arguments, **options):
        """As a user."""
        return await self.write(command, self.caller, *arguments, **options)

    async def crash_server(self):
        self.is_up = False
        self._server.cancel()
        with suppress(asyncio.CancelledError):
            await self._server

    async def pass_time(self, seconds):
        await asyncio.wait([self._server], timeout=seconds)
        if self._server.done() and not self._server.cancelled():
            self._server.result()

    async def write(self, command, *arguments, **options):
        return await self.control.writer.write(command, *arguments, **options)

    async def add_users(self, *names):
        """Members of the project, as callers."""
        root, project = self.caller.user, self.caller.project
        added = [await self.write(users.create, root, name, f"token of {name}") for name in names]
        await self.write(projects.add_members, root, project.name, [(n, Role.USER) for n in names])
        return [Caller(user, project) for user in added]

    async def submit(self, name, *commands, by=None, **fields):
        spec, caller = task(name, *commands, **fields), by or self.caller
        return await self.control.apply_run(caller, spec, seen=None, force=True)

    def plan(self, name, *commands, view=View(), by=None, **fields):  # noqa: B008
        with self.control.writer.rehearsal() as tx:
            return plan_run(tx, by or self.caller, task(name, *commands, **fields), view)

    async def stop(self, *names, abort=False):
        await self.write(runs.stop, self.caller, names, abort=abort)

    async def record(self, name):
        return await self.control.find_run(self.caller, name=name)

    async def statuses(self, *names):
        return [str((await self.record(name)).run.status) for name in names]

    async def why(self, name):
        record = await self.record(name)
        return await explain_run(record, self.control)

    async def seats(self, name):
        return [a.seat and a.seat.instance_name for a in (await self.record(name)).current]

    def commands_run(self):
        """Run names, once for each job whose command began."""
        jobs = (job for machine in self.machines.values() for job in machine.jobs.values())
        return [job.launch.env.get("DSTACK_RUN_NAME") for job in jobs if job.has_run]

    async def output(self, name):
        return [self.store.logs.read(a.id, 0, -1) for a in (await self.record(name)).attempts]


def run_in_world(scenario, seed=0, database_url=None):
    async def main(folder):
        world = World(folder, seed, database_url)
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
    """Run an async test on virtual time and on each database, in a world whose server is up."""

    @functools.wraps(test, assigned=("__name__", "__doc__", "__module__"))
    def run(database_url, **arguments):
        async def scenario(world):
            await world.start_server()
            await test(world, **arguments)

        run_in_world(scenario, database_url=database_url)

    del run.__wrapped__
    first, *others = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="database_url"), *others])
    return run
