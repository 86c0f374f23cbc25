"""What we can see of a cluster whose own scheduler decides where jobs go."""

from dataclasses import dataclass

from moorage.model.hardware import GpuModel
from moorage.model.shape import Share
from moorage.spec.resources import Arch

NOT_READY = "is not ready"
DOWN = "is down"
NOT_RESPONDING = "is not responding"
MOST_GPUS = 10_000
"""Of a node or a pod, turns on a card included. Listings spend memory on each."""


@dataclass(frozen=True, slots=True)
class Amounts:
    cpu_millis: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    """In a node's capacity, 0 means that the cluster doesn't count it."""
    gpus: int = 0
    jobs: int = 0
    """A node runs only so many, however small they are."""


@dataclass(frozen=True, slots=True)
class NodeGpu:
    model: GpuModel
    """Its memory is 0 if that is unknown."""
    selector: tuple[str, str] | None
    """The label and value by which the cluster finds such nodes. None if they have none."""
    is_slice: bool = False
    """A part of a card, or a turn on one. Its model has a name of its own."""
    slice_label: tuple[str, str] | None = None
    """What tells a slice's nodes from those of whole cards that have the same selector."""


@dataclass(frozen=True, slots=True)
class NodeShape:
    arch: Arch
    capacity: Amounts
    """What jobs can have of it, however loaded it is."""
    gpu: NodeGpu | None = None


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    shape: NodeShape
    used: Amounts = Amounts()
    """What all jobs on it have asked for, ours included."""
    gpu_holders: tuple[tuple[str, int], ...] = ()
    """Such as `("pod ml/notebook", 2)`, or for a job of ours, its attempt's id."""
    obstacle: str | None = None
    """Why no job of ours can go there, as a clause: "is not ready"."""
    pool_size: int | None = None
    """Set if this is no node, but a declared pool that an autoscaler grows to so many."""
    used_by_us: Amounts = Amounts()
    """The part of `used` that is this server's jobs'."""

    @property
    def is_down(self) -> bool:
        return (self.obstacle or "").startswith((NOT_READY, DOWN, NOT_RESPONDING))


@dataclass(frozen=True, slots=True)
class Demand:
    """What one job asks of the cluster's scheduler."""

    least: Amounts
    most_cpu_millis: int | None = None
    most_memory_bytes: int | None = None
    most_disk_bytes: int | None = None
    arch: Arch | None = None
    gpu_vendor: str = "nvidia"
    gpu_selectors: tuple[tuple[str, str], ...] = ()
    """A node must match one of these. Empty accepts any that has the vendor's GPUs."""
    gpu_exclusions: tuple[tuple[str, str], ...] = ()
    """And none of these."""
    avoided_nodes: tuple[str, ...] = ()
    """Their room is kept for a run further up the queue."""
    gang_id: str | None = None
    """Jobs that share it get a node each."""
    patience_seconds: int | None = 10
    """How long it may stay without a node before it is withdrawn. None only on a batch system."""


def share_of(shape: NodeShape, amounts: Amounts) -> Share:
    gpus = (shape.gpu.model,) * amounts.gpus if shape.gpu else ()
    disk_bytes = amounts.disk_bytes if shape.capacity.disk_bytes else 0
    return Share(shape.arch, amounts.cpu_millis, amounts.memory_bytes, disk_bytes, gpus, 1, 1)


def cluster_name(region: str) -> str:
    return f'cluster "{region}"' if region else "the cluster"
