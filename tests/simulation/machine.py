"""A host that only pretends, behind the same Executor interface as a real one."""

import asyncio
import contextlib
import itertools
import math
import re
import zlib
from datetime import UTC, datetime

from moorage.backends.executor import (
    Ended,
    Ending,
    GpuUsage,
    HostKeyChanged,
    Measurement,
    Output,
    Pulling,
    Ready,
    Started,
    Unreachable,
    Usage,
)
from moorage.model.hardware import GIB, Gpu, GpuModel, Hardware

_STEP = re.compile(r"trap '(.*?)' TERM|while .*|(?:exec )?(echo|sleep|exit|serve) ([^;\n]+)")


def hardware(cpus=2, gpus=0, model="H100", name="gpu"):
    cards = tuple(Gpu(f"{name}-{n}", GpuModel("nvidia", model, 80 * GIB)) for n in range(gpus))
    address = f"10.0.{zlib.crc32(name.encode()) % 250}.{zlib.adler32(name.encode()) % 250}"
    return Hardware(
        "x86", cpus, 16 * GIB * cpus, 1000 * GIB, cards, addresses=(address,), fingerprint=name
    )


class Job:
    """Acts out a script of `echo`, `sleep`, `exit`, `trap ... TERM` and an endless `while`.

    `serve` answers requests from then on, with `status`.
    """

    def __init__(self, launch, machine):
        self.launch = launch
        self.final = None
        self.node = None
        self.facts = []
        self.output = b""
        self.ended = None
        self.has_run = False
        self.port = None
        self.status = None
        self.released = asyncio.Event()
        self._machine = machine
        self._ending = Ending.EXITED
        self._trap = None
        self._task = asyncio.create_task(self._live())

    async def _live(self):
        address = await self._machine.schedule(self)
        container, images = self.launch.container, self._machine.images
        if container and container.image not in images:
            self.note(Pulling(0, GIB))
            await asyncio.sleep(self._machine.pull_seconds())
            images.add(container.image)
        await asyncio.sleep(self._machine.setup_seconds())
        if fault := self._machine.setup_fault(self.launch):
            return self.end(*fault)
        self._claim_port()
        if self.ended:
            return None
        if self.launch.gated:
            self.note(Ready(address))
            await self.released.wait()
        self.has_run = True
        self._machine.on_command(self)
        self.note(Started(self._machine.now(), "/work", self.port))
        if (limit := self.launch.max_duration_seconds) is not None:
            stop = (self.launch.stop_duration_seconds, Ending.TIMED_OUT)
            asyncio.get_running_loop().call_later(limit, self.stop, *stop)
        for step in _STEP.finditer(self.launch.command[-1]):
            if step[1] is not None:
                self._trap = step[1]
            elif step[2] in ("sleep", None):
                await asyncio.sleep(float(self._value(step[3])) if step[2] else 10**7)
            elif self._act(step):
                return None
        return self._exit(0)

    def _value(self, word):
        return self.launch.env[word[1:]] if word.startswith("$") else word

    def _claim_port(self):
        wanted, container = self.launch.listening, self.launch.container
        if wanted and not self.launch.demand and (container is None or container.host_network):
            taken = {job.port for job in self._machine.live_jobs} | self._machine.strangers_ports
            self.port = next(port for port in itertools.count(wanted.port) if port not in taken)
            if self.port != wanted.port and not wanted.may_differ:
                self.end(Ending.REFUSED, f"Port {wanted.port} is in use.")

    def _act(self, step):
        """True if that was the end."""
        if step[2] == "exit":
            self._exit(int(self._value(step[3])))
        elif step[2] == "serve":
            self.status = 200
        else:
            self.output += f"{step[3]}\n".encode()
            self._machine.changed()
        return self.ended is not None

    def stop(self, grace_seconds, ending=Ending.STOPPED):
        if self.ended:
            return
        is_first = self._ending is Ending.EXITED
        self._ending = ending if is_first else self._ending
        if not self.has_run:
            self.end(self._ending)
        elif grace_seconds == 0 and (ending is Ending.STOPPED or self._trap is None):
            self._exit(137)
        elif self._trap is None:
            self._exit(143)
        elif is_first:
            any(self._act(step) for step in _STEP.finditer(self._trap))
        if not self.ended and grace_seconds is not None and grace_seconds < math.inf:
            asyncio.get_running_loop().call_later(grace_seconds, self._exit, 137)

    def _exit(self, status):
        self.end(self._ending, exit_status=status)

    def end(self, ending, message=None, exit_status=None):
        if not self.ended:
            self.ended = Ended(self._machine.now(), ending, exit_status, message)
            self._task.cancel()
            self._machine.changed()

    def note(self, fact):
        self.facts.append(fact)
        self._machine.changed()


class Machine:
    """Its attributes that are functions are where a test brings in delays and faults."""

    def __init__(self, hardware, now=lambda: datetime.now(UTC)):
        self.hardware = hardware
        self.now = now
        self.jobs = {}
        """Every job that it ever had, forgotten ones included."""
        self.buried = set()
        self.images = set()
        self.strangers_ports = set()
        self.host_key = "first key"
        self.gpu_percent = 100
        self.is_cut_off = False
        self.lateness_seconds = lambda: 0
        """How long a `start` lingers that was on its way when the connection broke."""
        self.pull_seconds = lambda: 0.01
        self.latency_seconds = lambda: 0.001
        self.setup_seconds = lambda: 0.01
        self.setup_fault = lambda launch: None
        self.on_command = lambda job: None
        self._links = []
        self._change = asyncio.Event()

    @property
    def live_jobs(self):
        return [job for job in self.jobs.values() if not job.ended]

    @property
    def version(self):
        """It differs whenever anything does that a checker reads here."""
        return self._change, len(self.jobs), len(self.buried), self.is_cut_off

    async def schedule(self, job):
        """A host has no scheduler. Returns the job's address, if only this place knows it."""

    def begin(self, launch):
        if launch.attempt_id not in self.jobs and launch.attempt_id not in self.buried:
            self.jobs[launch.attempt_id] = Job(launch, self)

    def changed(self):
        self._change.set()
        self._change = asyncio.Event()

    async def next_change(self):
        await self._change.wait()

    def cut(self):
        self.is_cut_off = True
        for link in self._links:
            link.broken.set()
        self.changed()

    def heal(self):
        self.is_cut_off = False

    def reboot(self):
        self.cut()
        self.heal()
        for job in self.live_jobs:
            job.end(Ending.LOST, "The host restarted.")

    @contextlib.asynccontextmanager
    async def connect(self, route=()):
        await asyncio.sleep(self.latency_seconds())
        if self.is_cut_off:
            raise Unreachable("The host does not answer.")
        if any(login.host_key not in (None, self.host_key) for login in route):
            raise HostKeyChanged("The host's key has changed.")
        self._links.append(link := Link(self, (self.host_key,) * len(route)))
        try:
            yield link
        finally:
            link.broken.set()
            self._links.remove(link)


class Link:
    def __init__(self, machine, host_keys):
        self.host_keys = host_keys
        self.broken = asyncio.Event()
        self._machine = machine

    @contextlib.asynccontextmanager
    async def _round_trip(self):
        """The link may break before the request arrives, or before the reply does."""
        await self._travel()
        yield
        await self._travel()

    async def _travel(self):
        await asyncio.sleep(self._machine.latency_seconds())
        if self.broken.is_set():
            raise Unreachable("The connection broke.")

    def _find_or_bury(self, attempt_id):
        machine = self._machine
        if attempt_id not in machine.jobs:
            machine.buried.add(attempt_id)
        return None if attempt_id in machine.buried else machine.jobs[attempt_id]

    async def describe(self):
        async with self._round_trip():
            return self._machine.hardware

    async def list_attempts(self):
        async with self._round_trip():
            return frozenset(self._machine.jobs) - self._machine.buried

    async def measure(self):
        machine = self._machine
        async with self._round_trip():
            running = (job.launch.attempt_id for job in machine.live_jobs if job.has_run)
            gpus = {gpu.id: GpuUsage(machine.gpu_percent, GIB) for gpu in machine.hardware.gpus}
            return Measurement(dict.fromkeys(running, Usage(1, GIB)), gpus)

    async def start(self, launch):
        try:
            async with self._round_trip():
                self._machine.begin(launch)
        except (Unreachable, asyncio.CancelledError):
            if lateness := self._machine.lateness_seconds():
                asyncio.get_running_loop().call_later(lateness, self._machine.begin, launch)
            raise

    async def release(self, attempt_id, final=None):
        async with self._round_trip():
            if job := self._machine.jobs.get(attempt_id):
                job.final = job.final or final
                job.released.set()

    async def stop(self, attempt_id, grace_seconds):
        async with self._round_trip():
            if job := self._find_or_bury(attempt_id):
                job.stop(grace_seconds)

    async def follow(self, attempt_id, offset):
        facts_seen = 0
        while True:
            async with self._round_trip():
                job = self._find_or_bury(attempt_id)
                while job and not (
                    job.ended
                    or job.facts[facts_seen:]
                    or job.output[offset:]
                    or self.broken.is_set()
                ):
                    await self._machine.next_change()
                news = job and (job.facts[facts_seen:], job.output[offset:], job.ended)
            if not news:
                yield Ended(self._machine.now(), Ending.LOST, message="The host does not know it.")
                return
            facts, output, ended = news
            for fact in (*facts, *[Output(output)] * bool(output), *[ended] * bool(ended)):
                yield fact
            if ended:
                return
            facts_seen += len(facts)
            offset += len(output)

    async def forget(self, attempt_id):
        async with self._round_trip():
            if (job := self._find_or_bury(attempt_id)) and job.ended:
                self._machine.buried.add(attempt_id)

    async def wait_broken(self):
        await self.broken.wait()
        return Unreachable("The connection broke.")
