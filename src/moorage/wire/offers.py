"""Machines, and the parts of them that jobs can have."""

from typing_extensions import TypedDict


class Gpu(TypedDict):
    name: str
    memory_mib: int
    vendor: str


class Disk(TypedDict):
    size_mib: int


class Resources(TypedDict):
    cpu_arch: str | None
    cpus: int
    memory_mib: int
    gpus: list[Gpu]
    spot: bool
    disk: Disk


class InstanceType(TypedDict):
    name: str
    resources: Resources


class Offer(TypedDict):
    backend: str
    instance: InstanceType
    region: str
    price: float
    availability: str
    availability_zones: list[str] | None
    instance_runtime: str
    instance_name: str
    """Ours."""
    blocks: int
    total_blocks: int
