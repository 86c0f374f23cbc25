"""A cluster that only pretends: a machine with a scheduler in front of it."""

import asyncio
import contextlib
from dataclasses import replace

from moorage.backends.cluster import NodeNews, VolumeRefused
from moorage.backends.executor import Bound, Ending, Unreachable, Waiting
from moorage.model.cluster import Amounts, Node, NodeGpu, NodeShape
from moorage.model.hardware import GIB, GpuModel
from tests.simulation.machine import Machine, hardware


def node(name, gpus=1, model="A100", *, cpus=16, is_slice=False, **fields):
    gpu = NodeGpu(GpuModel("nvidia", model, 80 * GIB), ("product", model), is_slice)
    capacity = Amounts(cpus * 1000, 128 * GIB, 1000 * GIB, gpus, 110)
    return Node(name, NodeShape("x86", capacity, gpu if gpus else None), **fields)


class SimulatedCluster(Machine):
    """Its scheduler counts only GPUs."""

    backend = "kubernetes"

    def __init__(self, nodes, now):
        super().__init__(hardware(), now)
        self.nodes = {each.name: each for each in nodes}
        self.quota = 99
        self.claims = {}
        self.may_delete_claims = True
        self.is_view_frozen = False
        self.lacking = {}
        self.looks = 0
        self._strangers = {}

    def add(self, added):
        self.nodes[added.name] = added
        self.changed()

    def hold(self, name, gpus):
        self._strangers[name] = gpus
        self.changed()

    def loaded(self, name):
        ours = (job for job in self.live_jobs if job.node == name)
        holders = [(job.launch.attempt_id, job.launch.demand.least.gpus) for job in ours]
        holders = [
            each for each in (*holders, ("pod ml/other", self._strangers.get(name))) if each[1]
        ]
        used = Amounts(gpus=sum(count for _, count in holders))
        by_us = Amounts(gpus=used.gpus - self._strangers.get(name, 0))
        return replace(self.nodes[name], used=used, gpu_holders=tuple(holders), used_by_us=by_us)

    async def schedule(self, job):
        if len(self.live_jobs) > self.quota:
            job.end(Ending.NO_ROOM, f"exceeded quota: team, limited: pods={self.quota}")
        try:
            async with asyncio.timeout(job.launch.demand.patience_seconds):
                await asyncio.sleep(0.01)
                while not (found := self._node_for(job)):
                    if not job.facts:
                        job.note(Waiting("Insufficient nvidia.com/gpu."))
                    await self.next_change()
        except TimeoutError:
            job.end(Ending.NO_ROOM, "Insufficient nvidia.com/gpu.")
            await asyncio.Future()
        job.node = found
        job.note(Bound(found))
        return f"10.9.0.{list(self.nodes).index(found)}"

    def _node_for(self, job):
        demand = job.launch.demand
        gang = (job for job in self.live_jobs if job.launch.demand.gang_id == demand.gang_id)
        taken = {job.node for job in gang if demand.gang_id}
        taken.update(demand.avoided_nodes)
        for each in map(self.loaded, self.nodes):
            gpu, free = each.shape.gpu, each.shape.capacity.gpus - each.used.gpus
            is_admitted = not demand.gpu_selectors or (gpu and gpu.selector in demand.gpu_selectors)
            is_usable = not each.obstacle and not each.pool_size and each.name not in taken
            if is_usable and is_admitted and max(free, 0) >= demand.least.gpus:
                return each.name
        return None

    @contextlib.asynccontextmanager
    async def open(self):
        async with self.connect() as link:
            yield _Connection(self, link)


class SimulatedBatchSystem(SimulatedCluster):
    """It gives a task all its nodes at once, and tells of its nodes only when asked."""

    backend = "slurm"

    def __init__(self, nodes, now):
        super().__init__(nodes, now)
        self.is_view_frozen = True

    def _node_for(self, job):
        gang_id = job.launch.demand.gang_id
        gang = [
            each for each in self.live_jobs if gang_id and each.launch.demand.gang_id == gang_id
        ]
        if job.node is None and len(gang or [job]) == len(job.launch.peers):
            for each in gang or [job]:
                each.node = super()._node_for(each)
            if not all(each.node for each in gang):
                for each in gang:
                    each.node = None
            elif gang:
                self.changed()
        return job.node


class _Connection:
    def __init__(self, cluster, link):
        self.executor = link
        self._cluster = cluster

    async def watch_nodes(self):
        cluster, told = self._cluster, None
        while not self.executor.broken.is_set():
            nodes = tuple(map(cluster.loaded, cluster.nodes))
            if nodes == told or (told and cluster.is_view_frozen):
                await cluster.next_change()
                await asyncio.sleep(0.1)
            else:
                told = nodes
                yield NodeNews(nodes, is_whole=True, lacking=cluster.lacking)
        raise Unreachable("The connection broke.")

    async def look_again(self):
        cluster = self._cluster
        cluster.looks += 1
        nodes = tuple(map(cluster.loaded, cluster.nodes))
        return NodeNews(nodes, is_whole=True, lacking=cluster.lacking)

    async def provide_volume(self, order):
        if order.size_bytes is None and order.name not in self._cluster.claims:
            raise VolumeRefused(f"There is no claim {order.name}.")
        return self._cluster.claims.setdefault(order.name, order.size_bytes)

    async def delete_volume(self, name):
        if not self._cluster.may_delete_claims:
            raise Unreachable("The account may not delete claims.")
        self._cluster.claims.pop(name, None)
