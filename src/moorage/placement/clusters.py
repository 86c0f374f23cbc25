"""Our view of a cluster's nodes. It ranks, lists and explains; the cluster's scheduler decides."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, replace

from moorage.model.cluster import Amounts, Node, NodeShape, cluster_name
from moorage.model.fleet import BATCH_BACKENDS

NodeKind = tuple[NodeShape, str | None]
"""A shape, and what keeps our jobs off such nodes."""


class ClusterView:
    """It is never stored, and changes outside any transaction."""

    def __init__(
        self, backend: str, region: str, patience_seconds: int, projects: Collection[str]
    ) -> None:
        self.backend = backend
        self.region = region
        self.patience_seconds = patience_seconds
        self.projects = projects
        """The names of those that may use it."""
        self.is_batch = backend in BATCH_BACKENDS
        self.is_known = False
        self.sees_nodes = True
        self.limitation: str | None = None
        self.lacking: Mapping[str, str] = {}
        """The fields of a run that can't take effect there, and why."""
        self.fault: str | None = None
        self.nodes: dict[str, Node] = {}
        self.changes = 0
        self._kinds: dict[NodeKind, dict[str, Node]] = {}

    @property
    def name(self) -> str:
        return cluster_name(self.region)

    @property
    def kinds(self) -> Mapping[NodeKind, Mapping[str, Node]]:
        return self._kinds

    def put(self, node: Node) -> None:
        self.remove([node.name])
        self.nodes[node.name] = node
        self._kinds.setdefault((node.shape, node.obstacle), {})[node.name] = node

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self.changes += 1
            if node := self.nodes.pop(name, None):
                alike = self._kinds[node.shape, node.obstacle]
                del alike[name]
                if not alike:
                    del self._kinds[node.shape, node.obstacle]


def unallocated(node: Node) -> Amounts:
    whole, used = node.shape.capacity, node.used
    return Amounts(
        cpu_millis=max(whole.cpu_millis - used.cpu_millis, 0),
        memory_bytes=max(whole.memory_bytes - used.memory_bytes, 0),
        disk_bytes=max(whole.disk_bytes - used.disk_bytes, 0),
        gpus=max(whole.gpus - used.gpus, 0),
        jobs=max(whole.jobs - used.jobs, 0),
    )


def has_room(node: Node, least: Amounts) -> bool:
    whole, used = node.shape.capacity, node.used
    return node.pool_size is not None or (
        (not least.gpus or used.gpus + least.gpus <= whole.gpus)
        and (not least.cpu_millis or used.cpu_millis + least.cpu_millis <= whole.cpu_millis)
        and (not least.memory_bytes or used.memory_bytes + least.memory_bytes <= whole.memory_bytes)
        and (
            not whole.disk_bytes
            or not least.disk_bytes
            or used.disk_bytes + least.disk_bytes <= whole.disk_bytes
        )
        and used.jobs < whole.jobs
    )


def copies(node: Node, least: Amounts, *, when_empty: bool) -> int:
    """How many such jobs it has room for."""
    free = node.shape.capacity if when_empty or node.pool_size else unallocated(node)
    least = least if node.shape.capacity.disk_bytes else replace(least, disk_bytes=0)
    pairs = zip(astuple(free), astuple(least), strict=True)
    return min(int(has // needs) for has, needs in pairs if needs) * (node.pool_size or 1)
