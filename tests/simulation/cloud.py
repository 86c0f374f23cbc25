"""A cloud that only pretends, behind the same Provider interface as a real one."""

import asyncio
import contextlib
import copy
from dataclasses import replace

from moorage.backends.executor import Ending
from moorage.backends.provider import CloudDisk, CloudFault, CloudRefusal, Phase
from moorage.backends.provider import Machine as Listed
from moorage.model.cloud import Catalog, CloudOffer, MachineSize
from moorage.model.hardware import GIB, GpuModel
from tests.simulation.machine import Machine, hardware

ZONES = {"east": ("east-a", "east-b"), "west": ("west-a",)}
_H100 = GpuModel("nvidia", "H100", 80 * GIB)
_TYPES = {
    "small": (MachineSize("x86", 2, 8 * GIB), 100_000),
    "large": (MachineSize("x86", 8, 32 * GIB), 400_000),
    "arm": (MachineSize("arm", 2, 8 * GIB), 50_000),
    "gpu1": (MachineSize("x86", 4, 32 * GIB, (_H100,)), 2_000_000),
    "gpu4": (MachineSize("x86", 16, 128 * GIB, (_H100,) * 4), 7_000_000),
}
OFFERS = tuple(
    CloudOffer(region, name, size, is_spot, (price + markup) // (3 if is_spot else 1))
    for name, (size, price) in _TYPES.items()
    for region, markup in (("east", 0), ("west", 20_000))
    for is_spot in (False, True)
)


class Rented:
    def __init__(self, order, listed, machine, at):
        self.order, self.listed, self.machine, self.launched_at = order, listed, machine, at


class SimulatedCloud:
    """Its attributes that are functions are where a test brings in delays and faults."""

    def __init__(self, machines, now, time_scale=1, prefix="i"):
        self.rented = {}
        """By token: every machine that it ever had."""
        self.disks = {}
        self.attachments = {}
        self.reservations = {}
        self.groups = set()
        self.outage = None
        self.refusal = lambda order: None
        self.latency_seconds = lambda: 0.1
        self.accept_seconds = lambda: 0
        self.reply_seconds = lambda: 1
        self.boot_seconds = lambda: 20
        self.lag_seconds = 0
        """For how long a new machine is missing from listings."""
        self.loses_reply = lambda: False
        self.on_launch = lambda rented: None
        self._machines = machines
        self._now = now
        self._disk_ids = {}
        self._time_scale = time_scale
        self._prefix = prefix
        self._installation = "ours"

    def provider(self, installation_id):
        """The same account, as another installation sees it."""
        other = copy.copy(self)
        other._installation = installation_id
        return other

    def _later(self, seconds, work):
        asyncio.get_running_loop().call_later(seconds * self._time_scale, work)

    async def _sleep(self, seconds):
        await asyncio.sleep(seconds * self._time_scale)

    def _ours(self):
        return [each for each in self.rented.values() if each.installation == self._installation]

    def _visible(self):
        ages = ((each, (self._now() - each.launched_at).total_seconds()) for each in self._ours())
        return [each for each, age in ages if age >= self.lag_seconds]

    @property
    def alive(self):
        return [each for each in self.rented.values() if each.listed.phase is not Phase.GONE]

    @property
    def version(self):
        """It differs whenever anything does that a checker reads here."""
        return [each.listed for each in self.rented.values()], self.attachments.copy()

    @contextlib.asynccontextmanager
    async def _call(self):
        await self._sleep(self.latency_seconds())
        if self.outage:
            raise CloudFault(self.outage)
        yield
        await self._sleep(self.latency_seconds())
        if self.loses_reply():
            raise CloudFault("The reply was lost.")

    async def catalog(self):
        async with self._call():
            return Catalog(OFFERS, ZONES, self._now(), self.reservations)

    async def launch(self, order):
        async with self._call():
            await self._sleep(self.accept_seconds())
            if order.token not in self.rented:
                if refusal := self.refusal(order):
                    raise refusal
                self._create(order)
            listed = self.rented[order.token].listed
            await self._sleep(self.reply_seconds())
        return listed

    def _create(self, order):
        name, size = f"{self._prefix}-{len(self.rented)}", order.offer.size
        reported = hardware(size.cpus, len(size.gpus), name=name)
        machine = Machine(replace(reported, memory_bytes=size.memory_bytes - GIB // 2), self._now)
        machine.host_key, machine.is_cut_off = order.host_key.public, True
        self._machines[name] = machine
        rented = Rented(order, Listed(order.token, name, Phase.ALIVE, "user"), machine, self._now())
        rented.installation = self._installation
        self.rented[order.token] = rented
        self.groups |= {order.group} - {None}
        self.on_launch(rented)

        def address():
            rented.listed = replace(
                rented.listed, address=name, private_address=f"10.1.0.{name[2:]}"
            )

        def boot():
            machine.is_cut_off = rented.listed.phase is not Phase.ALIVE

        self._later(3, address)
        self._later(self.boot_seconds(), boot)

    def end(self, rented, *, was_interrupted=False):
        """Its jobs get SIGTERM, and may have time to say so."""

        def go():
            rented.listed = replace(rented.listed, phase=Phase.GONE)
            for disk_id in [d for d, m in self.attachments.items() if m == rented.listed.id]:
                del self.attachments[disk_id]

        def power_off():
            rented.machine.heal = lambda: None
            rented.machine.reboot()

        if rented.listed.phase is Phase.ALIVE:
            rented.listed = replace(
                rented.listed, phase=Phase.ENDING, was_interrupted=was_interrupted
            )
            for job in rented.machine.live_jobs:
                job.end(Ending.EXITED, exit_status=143)
            self._later(1, power_off)
            self._later(10, go)

    async def list_machines(self, region):
        async with self._call():
            return [each.listed for each in self._visible() if each.order.offer.region == region]

    async def terminate(self, region, machine_id):
        async with self._call():
            for each in self._visible():
                if each.listed.id == machine_id:
                    self.end(each)

    async def tidy(self, region, groups_in_use):
        async with self._call():
            self.groups &= {*groups_in_use, *(each.order.group for each in self.alive)}

    async def provide_disk(self, order):
        async with self._call():
            if order.adopted_id:
                if order.adopted_id not in self.disks:
                    raise CloudRefusal(f"There is no volume {order.adopted_id}.")
                return self.disks[order.adopted_id]
            disk_id = self._disk_ids.setdefault(
                (self._installation, order.token), f"vol-{len(self._disk_ids)}"
            )
            zone = order.zone or ZONES[order.region][0]
            return self.disks.setdefault(disk_id, CloudDisk(disk_id, zone, order.size_bytes))

    async def attach_disk(self, region, disk_id, machine_id):
        async with self._call():
            if self.attachments.setdefault(disk_id, machine_id) != machine_id:
                raise CloudRefusal(f"{disk_id} is attached to {self.attachments[disk_id]}.")
            return (f"/dev/{disk_id}",)

    async def detach_disk(self, region, disk_id, machine_id):
        async with self._call():
            if self.attachments.get(disk_id) == machine_id:
                del self.attachments[disk_id]

    async def delete_disk(self, region, token):
        async with self._call():
            self.disks.pop(self._disk_ids.get((self._installation, token)), None)
