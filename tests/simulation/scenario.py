"""A stretch of a team's bad day, all of which follows from one seed."""

import asyncio
import logging
import random
from contextlib import contextmanager, suppress
from dataclasses import replace

from moorage.backends.executor import Ending
from moorage.backends.provider import CloudRefusal, Scope
from moorage.control import fleets, volumes
from moorage.control.errors import Refused
from moorage.control.policy import Policy
from moorage.control.traffic import NoReplica
from moorage.spec.errors import SpecError
from moorage.spec.volume import CloudVolume
from moorage.store import queries
from moorage.store.errors import StoreError
from moorage.store.queries import Page
from tests.simulation.cluster import SimulatedBatchSystem, SimulatedCluster, node
from tests.simulation.promises import Broken, Promises, hosts, require
from tests.simulation.virtual_time import now
from tests.simulation.world import run_in_world, task

_ACTIONS = 40
_GRACE_SECONDS = 30
_SERVICES = ("retried", "fragile")
_OUTAGE = "the simulated database is down"


class FlakyDatabase:
    """The real one, behind a commit that sometimes fails."""

    def __init__(self, database, chance):
        self.failure_rate = 0
        self.is_committing = False
        self._database, self._chance = database, chance

    def __getattr__(self, name):
        return getattr(self._database, name)

    async def commit(self, changes):
        if self._chance.random() < self.failure_rate:
            raise StoreError(_OUTAGE)
        self.is_committing = True
        try:
            await self._database.commit(changes)
        finally:
            self.is_committing = False


class Scenario:
    def __init__(self, world, seed):
        self.world = world
        self.chance = random.Random(f"scenario {seed}")
        self.promises = Promises(world)
        self.accepted = set()
        # Any six seeds in a row have every mix of backends.
        self._cluster_kind = (SimulatedCluster, SimulatedBatchSystem, None)[seed % 3]
        self._has_cloud = seed % 2 == 0
        self._fleets = {}
        self._requests = set()
        self._is_calm = False
        self._last_cycle = None
        world.policy = Policy(host_grace_period=_GRACE_SECONDS, min_free_disk=0)
        world.store.database = self._database = FlakyDatabase(world.store.database, self.chance)

    async def play(self):
        world, chance = self.world, self.chance
        await world.start_server(local=False)
        for name in "abc"[: chance.randint(1, 3)]:
            await self._add_fleet(f"fleet{name}")
        if self._cluster_kind:
            await self._add_cluster(self._cluster_kind)
        if self._has_cloud:
            await self._add_cloud()
        self._service_fleets = {name: self._some_fleets() for name in _SERVICES}
        asyncio.get_running_loop().after_each_step(self._look)
        actions = {
            self._submit: 35,
            self._apply_service: 20,
            self._send_requests: 12,
            self._stop: 10,
            self._crash: 10,
            self._cut: 8,
            self._reboot: 4,
            self._drain_or_resume: 4,
            self._lose_a_gpu: 2,
            self._edit_fleet: 4,
            self._shake_the_database: 3,
            self._trouble_the_cluster: 12 * bool(world.clusters),
            self._trouble_the_cloud: 15 * bool(world.clouds),
        }
        for action in chance.choices(list(actions), list(actions.values()), k=_ACTIONS):
            await action()
            # Short pauses land the next action in the middle of this one's effects.
            await world.pass_time(chance.choice([0.002, 0.02, 0.2, 2, 20]) * chance.random())
        await self._calm_down()

    def _look(self):
        if self.world.is_up and self.promises.has_news():
            self.promises.after_step()
            cycle, self._last_cycle = self._last_cycle, self.world.control.writer.cycle
            # A cluster's view may have changed since, and the commit that answers it be under way.
            is_settled = not self._database.is_committing and not self._database.failure_rate
            if cycle is not self._last_cycle and is_settled:
                self.promises.after_commit()

    async def _add_fleet(self, name):
        chance = self.chance
        gpus = chance.choice([0, 2, 4])
        machines = self.world.add_machines(name, chance.randint(1, 5), cpus=4, gpus=gpus)
        for machine in map(self.world.machines.get, machines):
            machine.latency_seconds = lambda: chance.choice([0.001, 0.01, 0.3]) * chance.random()
            machine.lateness_seconds = lambda: 0 if self._is_calm else chance.choice([0, 1, 50, 90])
            machine.pull_seconds = lambda: chance.uniform(0, 10)
            machine.setup_seconds = lambda: chance.choice([0.01, 2]) * chance.random()
            machine.setup_fault = self._setup_fault
        fields = {
            "placement": chance.choice(["cluster", "cluster", "any"]),
            "blocks": chance.choice([1, 2, "auto"]),
            "queue": chance.choice(
                [False, False, True, {"preemption": True, "max_gpus_per_user": 6}]
            ),
            "runtime": chance.choice(["container", "process"]),
        }
        self._fleets[name] = (machines, fields)
        await self.world.apply_fleet(name, machines, **fields)

    async def _add_cluster(self, kind):
        chance = self.chance
        nodes = [
            node(f"node-{n}", gpus=chance.choice([0, 1, 2])) for n in range(chance.randint(1, 4))
        ]
        fields = {"nodes": chance.choice(["0..", "0..3"])}
        fields["queue"] = chance.random() < 0.5 and {"preemption": True}
        cluster = await self.world.add_cluster(*nodes, kind=kind, placement="cluster", **fields)
        cluster.latency_seconds = lambda: chance.choice([0.001, 0.3]) * chance.random()
        cluster.setup_fault = self._setup_fault
        cluster.quota = chance.choice([2, 99, 99])

    async def _add_cloud(self):
        chance = self.chance
        self._cloud_fleet = {
            "nodes": chance.choice(["0..2", "0..6", "1..4", {"min": 0, "target": 2, "max": 5}]),
            "placement": chance.choice(["cluster", "any"]),
            "blocks": chance.choice([1, 1, "auto"]),
            "idle_duration": chance.choice([0, 10, 300]),
            "spot_policy": "auto",
            "backends": ["aws"],
            "queue": chance.random() < 0.4 and {"preemption": True},
        }
        cloud = await self.world.add_cloud(**self._cloud_fleet)
        cloud.latency_seconds = lambda: chance.choice([0.01, 1]) * chance.random()
        cloud.boot_seconds = lambda: chance.uniform(1, 30)
        cloud.lag_seconds = chance.choice([0, 20])
        cloud.loses_reply = lambda: not self._is_calm and chance.random() < 0.05
        cloud.on_launch = lambda rented: setattr(rented.machine, "setup_fault", self._setup_fault)
        refusals = [None, *(CloudRefusal("Not now.", scope) for scope in Scope)]
        cloud.refusal = lambda order: (
            None if self._is_calm else chance.choices(refusals, [75, 20, 4, 1])[0]
        )
        volume = {"name": "data", "backend": "aws", "region": "east", "size": 1}
        await self.world.change(volumes.create, CloudVolume.model_validate(volume))

    async def _trouble_the_cloud(self):
        chance, world, cloud = self.chance, self.world, self.world.clouds["aws"]
        match chance.choice(["outage", "interruption", "edit", "deletion", "cut"]):
            case "outage":
                cloud.outage = "The cloud is down."
                seconds = chance.choice([1, 2 * _GRACE_SECONDS])
                asyncio.get_running_loop().call_later(seconds, setattr, cloud, "outage", None)
            case "interruption" if cloud.alive:
                cloud.end(chance.choice(cloud.alive), was_interrupted=True)
            case "edit":
                types = chance.choice([None, ["large", "gpu1", "gpu4"]])
                self._request(world.apply_cloud_fleet(**self._cloud_fleet, instance_types=types))
            case "deletion":
                self._request(world.change(fleets.delete_instances, "cloud", [chance.randrange(3)]))
            case "cut" if cloud.alive:
                chance.choice(cloud.alive).machine.cut()

    async def _trouble_the_cluster(self):
        cluster, later = self.world.clusters["lab"], asyncio.get_running_loop().call_later
        match self.chance.choice(["stranger", "stranger", "outage", "eviction"]):
            case "stranger":
                name = self.chance.choice(list(cluster.nodes))
                cluster.hold(name, cluster.nodes[name].shape.capacity.gpus)
                later(self.chance.choice([1, 50]), cluster.hold, name, 0)
            case "outage":
                cluster.cut()
                later(self.chance.choice([1, 2 * _GRACE_SECONDS]), cluster.heal)
            case "eviction":
                for job in cluster.live_jobs[:1]:
                    job.end(Ending.INTERRUPTED, "It was evicted.")

    def _setup_fault(self, launch):
        faults = [None, (Ending.REFUSED, "Docker is down."), (Ending.PULL_FAILED, "No such image.")]
        return None if self._is_calm else self.chance.choices(faults, [90, 8, 2])[0]

    def _request(self, work):
        """A user's request goes on beside the rest, and may be refused or die with the server."""

        async def request():
            with suppress(Refused, SpecError, StoreError):
                await work

        self._requests.add(asyncio.create_task(request()))

    def _machine(self):
        return self.world.machines[self.chance.choice(self._fleet()[1])]

    def _fleet(self):
        name = self.chance.choice(list(self._fleets))
        return name, *self._fleets[name]

    def _some_fleets(self):
        """Left to choose, a run would seldom go anywhere but to the hosts."""
        named = [["kube"]] * len(self.world.clusters) + [["cloud"]] * len(self.world.clouds)
        return self.chance.choice([None, *named])

    async def _submit(self):
        chance = self.chance
        commands = [
            *["trap '' TERM"] * (chance.random() < 0.2),
            "echo begun",
            f"sleep {chance.choice([0.01, 3, 30, 100]) * chance.random():.3f}",
            "echo ended",
            f"exit {chance.choice([0, 0, 0, 7])}",
        ]
        fields = {
            "nodes": chance.choice([1, 1, 1, 2, 2, 3]),
            "resources": {"cpu": "1..", "gpu": chance.choice(["0..", "0..", "1..", "2.."])},
            "priority": chance.choice([0, 0, 5]),
            "retry": chance.choice([None, {"on_events": ["no-capacity"]}, {"duration": 40}]),
            "startup_order": chance.choice([None, "master-first", "workers-first"]),
            "stop_criteria": chance.choice([None, None, "master-done"]),
            "max_duration": chance.choice([None, None, 20]),
            "stop_duration": chance.choice([0, 5, 60]),
            "fleets": self._some_fleets(),
        }
        if fields["fleets"] == ["cloud"]:
            fields |= {"spot_policy": chance.choice(["auto", "on-demand"])}
            if fields["nodes"] == 1 and chance.random() < 0.3:
                fields |= {"volumes": ["data:/data"]}
        name = f"run-{chance.randrange(60)}"
        self.promises.the_plan_is_the_decision(task(name, *commands, **fields))

        async def submit():
            self.accepted.add((await self.world.submit(name, *commands, **fields)).id)

        self._request(submit())

    async def _apply_service(self):
        """Most often this updates one that is running."""
        chance, name = self.chance, self.chance.choice(_SERVICES)
        commands = [
            f"sleep {chance.choice([0, 0, 8])}",
            *chance.choices([["serve $PORT"], ["serve 80"], ["exit 3"]], [6, 3, 1])[0],
            f"sleep {chance.choice([30, 10**6, 10**6])}",
            "exit 1",
        ]
        replicas = chance.choice([1, 2, 3, "0..2", "1..3"])
        scaling = {"metric": "rps", "target": 0.1, "scale_up_delay": 5, "scale_down_delay": 10}
        fields = {
            "port": 80,
            "replicas": replicas,
            "scaling": scaling | {"window": 30} if isinstance(replicas, str) else None,
            "resources": {"cpu": "1..", "gpu": chance.choice(["0..", "0..", "0..", "1.."])},
            "retry": {"duration": 40} if name == _SERVICES[0] else None,
            "stop_duration": 20,
            "fleets": self._service_fleets[name],
        }
        if not isinstance(replicas, str):
            self.promises.the_plan_is_the_decision(task(name, *commands, **fields))

        async def submit():
            self.accepted.add((await self.world.submit(name, *commands, **fields)).id)

        self._request(submit())

    async def _send_requests(self):
        async def send(run, after_seconds, seconds):
            await asyncio.sleep(after_seconds)
            with suppress(NoReplica), self.world.control.traffic.visit(run.id) as visit:
                job = self.world.job(await visit.replica())
                sent_at, was_listening = now(), job.status is not None
                await asyncio.sleep(seconds)
                self.promises.a_request_is_not_cut_off(job, sent_at, was_listening)

        for run in [run for run in self.world.state.runs.values() if run.serving]:
            for _ in range(self.chance.choice([1, 10])):
                self._request(send(run, self.chance.uniform(0, 10), self.chance.choice([0, 5, 40])))

    async def _stop(self):
        runs = self.world.state.runs.values()
        names = [run.name for run in runs if self.chance.random() < (0.1 if run.serving else 0.4)]
        self._request(self.world.stop(*names, abort=self.chance.random() < 0.3))

    async def _crash(self):
        await self._compare_with_the_database()
        await self.world.crash_server()
        for request in self._requests:
            request.cancel()
        self._database.failure_rate = 0
        await asyncio.sleep(self.chance.choice([0, 1, 60]))
        await self.world.start_server(local=False, settle_seconds=0)

    async def _cut(self):
        machine = self._machine()
        machine.cut()
        seconds = self.chance.choice([0.1, 10, 2 * _GRACE_SECONDS])
        asyncio.get_running_loop().call_later(seconds, machine.heal)

    async def _reboot(self):
        self._machine().reboot()

    async def _drain_or_resume(self):
        name, machines, _ = self._fleet()
        command = self.chance.choice([fleets.drain, fleets.resume])
        self._request(self.world.change(command, name, [self.chance.randrange(len(machines))]))

    async def _lose_a_gpu(self):
        machine = self._machine()
        whole = machine.hardware
        if len(whole.gpus) % 2 == 0:
            machine.hardware = replace(whole, gpus=whole.gpus[1:])
            asyncio.get_running_loop().call_later(40, setattr, machine, "hardware", whole)

    async def _edit_fleet(self):
        name, machines, fields = self._fleet()
        some = [machine for machine in machines if self.chance.random() < 0.8] or machines
        self._request(self.world.apply_fleet(name, some, settle_seconds=0, **fields))

    async def _shake_the_database(self):
        self._database.failure_rate = 0 if self._database.failure_rate else 0.3

    async def _compare_with_the_database(self):
        def compare(connection):
            if not self._database.is_committing:
                self.promises.memory_is_the_database(queries.live_rows(connection))

        await self._database.read(compare)

    async def _settle_services(self):
        """Each comes to have its replicas, or says what it waits for. Then it makes way."""
        world = self.world
        await world.pass_time(120)
        for run in [run for run in world.state.runs.values() if run.serving and not run.reason]:
            replicas = [each for each in world.state.unfinished_of(run) if not each.reason]
            is_told = run.due_at or not all(each.is_serving for each in world.replicas(run.name))
            wanted = sum(run.service.wanted.values())
            what = f"{run.name} has {len(replicas)} of {wanted} replicas, and says nothing"
            require(is_told or len(replicas) == wanted, "no silent waiting", what)
        await world.stop(*_SERVICES)
        await world.pass_time(1)

    async def _calm_down(self):
        """With the faults over, every run must reach its end and leave nothing behind."""
        world = self.world
        self._is_calm, self._database.failure_rate = True, 0
        for cluster in world.clusters.values():
            cluster.quota = 99
        await world.pass_time(2 * _GRACE_SECONDS + 1)
        for name, (machines, fields) in self._fleets.items():
            with suppress(Refused):
                await world.change(fleets.resume, name, None)
            await world.apply_fleet(name, machines, **fields)
        await self._settle_services()
        for _ in range(60):
            # Only a run that could never fit may go on waiting, as its `retry` asks.
            waiting = (world.control.writer.cycle.holdup(t) for t in _tickets(world.state))
            if len(world.state.runs) == sum(not blocked.verdict for blocked in waiting):
                break
            await world.pass_time(30)
        else:
            answers = [await world.why(run.name) for run in list(world.state.runs.values())]
            stuck = [(answer.summary, *answer.details) for answer in answers]
            raise Broken(f"no silent waiting: these never ended: {stuck}")
        await world.stop(*(run.name for run in world.state.runs.values()))
        await world.pass_time(20)
        if world.clouds:
            await world.change(fleets.delete, ["cloud", *["kube"] * len(world.clusters)])
            await world.pass_time(1000)

        await self._compare_with_the_database()
        records = await self._database.read(queries.list_runs, world.state.projects, Page(1000))
        self.promises.a_crash_loses_and_repeats_nothing(records, self.accepted)
        self.promises.nothing_is_left()
        busy = [host.instance.name for host in hosts(world.state) if host.holders]
        require(not busy, "nothing leaks", f"{busy} still have blocks taken")
        for request in self._requests:
            if not request.cancelled():
                request.result()
        self.records = records


def _tickets(state):
    return [ticket for line in state.queue.lines.values() for ticket in line]


@contextmanager
def _nothing_is_logged_but_outages():
    class Collector(logging.Handler):
        def emit(self, record):
            if _OUTAGE not in (text := self.format(record)):
                logged.append(text)

    logged, handler = [], Collector(logging.ERROR)
    loggers = [logging.getLogger(name) for name in ("moorage", "asyncio")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
    assert not logged, logged[0]


def play(seed, kind=Scenario):
    """Raises `Broken` if a promise is. Returns the runs, as they ended."""
    records = []

    async def main(world):
        scenario = kind(world, seed)
        try:
            await scenario.play()
        finally:
            asyncio.get_running_loop().after_each_step(None)
        records.extend(scenario.records)

    with _nothing_is_logged_but_outages():
        run_in_world(main, seed)
    return records
