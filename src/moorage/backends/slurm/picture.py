"""A cluster's nodes and partitions in our terms."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from moorage.backends.slurm.listings import Partition, SlurmNode
from moorage.backends.slurm.settings import SlurmSettings
from moorage.model.cluster import DOWN, MOST_GPUS, NOT_RESPONDING, Amounts, Node, NodeGpu, NodeShape
from moorage.model.hardware import MIB, GpuModel
from moorage.spec import gpus
from moorage.spec.resources import Arch

_JOBS_PER_NODE = 10_000
_ARCHES: dict[str, Arch] = {"": "x86", "x86_64": "x86", "aarch64": "arm"}
_OBSTACLES = {
    "DRAIN": "is drained",
    "DOWN": DOWN,
    "FAIL": "is failing",
    "INVALID_REG": "is misconfigured",
    "NOT_RESPONDING": NOT_RESPONDING,
    "MAINTENANCE": "is under maintenance",
    "MAINT": "is under maintenance",
    "FUTURE": "does not exist yet",
}
_ASLEEP = {"POWERED_DOWN", "POWERING_UP", "POWERING_DOWN", "POWER"}
_SLICE = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Place:
    node: Node
    gpu_partitions: tuple[str, ...]
    cpu_partitions: tuple[str, ...]
    gres_type: str
    """That of the GPUs which `node` shows."""
    is_mixed: bool
    """It has others too."""


@dataclass(frozen=True, slots=True)
class Picture:
    places: tuple[Place, ...]
    """One for each node in a partition that we may use."""
    partitions: Mapping[str, Partition]
    members: Mapping[str, Sequence[SlurmNode]]
    """All the nodes of each partition."""
    unknown_partitions: tuple[str, ...]
    """Of those in the settings."""


def draw(
    nodes: Sequence[SlurmNode], partitions: Mapping[str, Partition], settings: SlurmSettings
) -> Picture:
    named = [*(settings.gpu_partitions or ()), *(settings.cpu_partitions or ())]
    usable = {n for n, each in partitions.items() if each.admits(settings.account, settings.qos)}
    # With none that admits us, a job is still submitted, so that Slurm says why.
    usable = (usable or set(partitions)) | (partitions.keys() & named)
    members: dict[str, list[SlurmNode]] = {}
    for node in nodes:
        for name in node.partitions:
            members.setdefault(name, []).append(node)
    places = (
        _place(node, [partitions[n] for n in node.partitions if n in usable], settings)
        for node in nodes
    )
    unknown = tuple(dict.fromkeys(name for name in named if name not in partitions))
    return Picture(tuple(filter(None, places)), partitions, members, unknown)


def _place(node: SlurmNode, partitions: list[Partition], settings: SlurmSettings) -> Place | None:
    names = [partition.name for partition in partitions]
    # Whole cards before slices, since a node can show only one kind.
    gres_type = max(node.gpus, key=lambda t: (not _SLICE.search(t), node.gpus[t]), default="")
    gpu, for_gpus = (_gpu_of_type(gres_type), names) if node.gpus else (None, [])
    if (models := settings.gpu_partitions) is not None:
        for_gpus = [name for name in for_gpus if name in models]
        gpu = _gpu_of_partition(models[for_gpus[0]]) if for_gpus else None
    allowed = settings.cpu_partitions
    for_cpus = [name for name in names if allowed is None or name in allowed]
    if not for_gpus and not for_cpus:
        return None

    count = min(node.gpus[gres_type], MOST_GPUS) if gpu else 0
    # Where GRES has types, use that was not booked by type may still be listed without one.
    taken = node.gpus_used.get(gres_type, node.gpus_used.get("", 0))
    capacity = Amounts(node.cpus * 1000, node.memory_mib * MIB, 0, count, _JOBS_PER_NODE)
    used = Amounts(node.cpus_used * 1000, node.memory_used_mib * MIB, 0, min(taken, count))
    ours = [each for each in partitions if each.name in (*for_gpus, *for_cpus)]
    shape = NodeShape(_ARCHES.get(node.arch, "x86"), capacity, gpu)
    shown = Node(node.name, shape, used, obstacle=_obstacle(node, ours))
    return Place(shown, tuple(for_gpus), tuple(for_cpus), gres_type, len(node.gpus) > 1)


def _obstacle(node: SlurmNode, partitions: Sequence[Partition]) -> str | None:
    states = node.states - {"NOT_RESPONDING"} if node.states & _ASLEEP else node.states
    for state, clause in _OBSTACLES.items():
        if state in states:
            return f"{clause} ({node.reason[:100]})" if node.reason else clause
    if node.arch not in _ARCHES:
        return f"has {node.arch} processors"
    if all(partition.state != "UP" for partition in partitions):
        return f'is in partition "{partitions[0].name}", which is {partitions[0].state}'
    return None


def _gpu_of_partition(model: GpuModel) -> NodeGpu:
    return NodeGpu(model, ("model", f"{model.vendor}:{model.name}:{model.memory_bytes}"))


@lru_cache(maxsize=256)
def _gpu_of_type(gres_type: str) -> NodeGpu:
    """Sites write `a100`, `a100-80g`, `A100_SXM4_80GB`, `rtx_3090` or `nvidia_a100_3g.20gb`."""
    selector = ("gres", gres_type)
    if not gres_type:
        return NodeGpu(GpuModel("nvidia", "GPU", 0), selector)
    size = re.search(
        r"[-_.]([0-9]{1,6})gb?(?![a-z0-9.])|[-_](16|32|40|80|96|141)$", gres_type.lower()
    )
    memory_mib = int(size[1] or size[2]) * 1024 if size else 0
    if is_slice := bool(_SLICE.search(gres_type)):
        name = gpus.identify(f"MIG {gres_type.upper()}", 0)[0]
    else:
        name, memory_mib = gpus.identify(gres_type.upper(), memory_mib)
    model = GpuModel(gpus.vendor_of(name) or "nvidia", name, memory_mib * MIB)
    return NodeGpu(model, selector, is_slice, selector if is_slice else None)
