"""What a machine has."""

from dataclasses import dataclass

from moorage.spec.resources import Arch

MIB = 1024**2
GIB = 1024**3


@dataclass(frozen=True, slots=True)
class GpuModel:
    """A kind of card, under the name and size that it is sold with."""

    vendor: str
    name: str
    memory_bytes: int


@dataclass(frozen=True, slots=True)
class Gpu:
    id: str
    """The card's UUID: indexes change across reboots."""
    model: GpuModel


@dataclass(frozen=True, slots=True)
class Hardware:
    arch: Arch
    cpus: int
    memory_bytes: int
    disk_bytes: int
    gpus: tuple[Gpu, ...] = ()
    gpu_driver: str | None = None
    gpu_fault: str | None = None
    """Why the GPUs could not be listed. `gpus` is then unknown, not empty."""
    engine_fault: str | None = None
    """Why it can't run containers, if it can't: a clause such as "Docker is not running"."""
    addresses: tuple[str, ...] = ()
    """Its own IP addresses, without loopback and containers' bridges, in the kernel's order."""
    fingerprint: str = ""
    """The same through every name, user and reboot of a machine, and another for its clones."""
