"""How a machine is divided into the blocks that jobs are given."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Literal

from moorage.model.hardware import Gpu, GpuModel, Hardware
from moorage.model.units import cards, counted
from moorage.spec.resources import Arch

Division = int | Literal["auto", "per-device"]
"""A number of equal blocks, as many as there can be, or one per core and one per GPU."""


@dataclass(frozen=True, slots=True)
class BlockKind:
    """Some interchangeable blocks of a machine, and what each of them holds."""

    numbers: range
    cpu_millis: float
    memory_bytes: int
    gpus: tuple[GpuModel, ...]


@dataclass(frozen=True, slots=True)
class Share:
    """What some blocks of a machine add up to. The disk is common to all of them."""

    arch: Arch
    cpu_millis: int
    memory_bytes: int
    disk_bytes: int
    gpus: tuple[GpuModel, ...]
    blocks: int
    total_blocks: int

    @property
    def cpus(self) -> int:
        """Whole cores. Where a host has more blocks than cores, jobs share one."""
        return max(self.cpu_millis // 1000, min(self.cpu_millis, 1))


@dataclass(frozen=True)
class Shape:
    """A divided machine, without its identity: like machines have equal shapes."""

    arch: Arch
    disk_bytes: int
    kinds: tuple[BlockKind, ...]
    per_device: bool
    gpu_fault: str | None
    engine_fault: str | None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.arch, self.disk_bytes, self.kinds))

    @property
    def blocks(self) -> range:
        return range(self.kinds[-1].numbers.stop)

    def share(self, blocks: Collection[int]) -> Share:
        parts = [kind for block in blocks for kind in self.kinds if block in kind.numbers]
        return Share(
            arch=self.arch,
            cpu_millis=round(sum(part.cpu_millis for part in parts)),
            memory_bytes=sum(part.memory_bytes for part in parts),
            disk_bytes=self.disk_bytes,
            gpus=tuple(gpu for part in parts for gpu in part.gpus),
            blocks=len(blocks),
            total_blocks=len(self.blocks),
        )


def division_fault(hardware: Hardware, division: Division) -> str | None:
    """Why the machine can't be divided so. Cores may be split, where GPUs decide the blocks."""
    count, noun = (len(hardware.gpus), "GPU") if hardware.gpus else (hardware.cpus, "core")
    if isinstance(division, int) and count % division:
        return f"`blocks: {division}` does not divide its {counted(count, noun)}"
    models = [gpu.model for gpu in hardware.gpus]
    if len(set(models)) > 1 and division not in (1, "per-device"):
        return f"its GPUs differ ({cards(models)}), so `blocks` must be 1"
    return None


@lru_cache(maxsize=1024)
def _shared(shape: Shape) -> Shape:
    """Placement compares shapes all the time, and one object is seen at once to equal itself."""
    return shape


def divide(hardware: Hardware, division: Division) -> Shape:
    per_device = division == "per-device"
    kinds = _one_block_per_device(hardware) if per_device else (_equal_blocks(hardware, division),)
    faults = (hardware.gpu_fault, hardware.engine_fault)
    return _shared(Shape(hardware.arch, hardware.disk_bytes, kinds, per_device, *faults))


def gpus_in(hardware: Hardware, shape: Shape, blocks: Iterable[int]) -> tuple[Gpu, ...]:
    """The very cards that these blocks hold. Cards go to blocks in order."""
    held: list[Gpu] = []
    for block in sorted(blocks):
        first = 0
        for kind in shape.kinds:
            each = len(kind.gpus)
            if block in kind.numbers:
                first += each * kind.numbers.index(block)
                held += hardware.gpus[first : first + each]
                break
            first += each * len(kind.numbers)
    return tuple(held)


def _one_block_per_device(hardware: Hardware) -> tuple[BlockKind, ...]:
    kinds = [BlockKind(range(hardware.cpus), 1000, hardware.memory_bytes // hardware.cpus, ())]
    for model, alike in groupby(gpu.model for gpu in hardware.gpus):
        first = kinds[-1].numbers.stop
        kinds.append(BlockKind(range(first, first + len(list(alike))), 0, 0, (model,)))
    return tuple(kinds)


def _equal_blocks(hardware: Hardware, division: Division) -> BlockKind:
    cpus, gpus = hardware.cpus, len(hardware.gpus)
    count = division if isinstance(division, int) else _most_blocks(cpus, gpus)
    each = tuple(gpu.model for gpu in hardware.gpus[: gpus // count])
    return BlockKind(range(count), cpus * 1000 / count, hardware.memory_bytes // count, each)


def _most_blocks(cpus: int, gpus: int) -> int:
    """As many as leave each a whole core and an equal number of GPUs."""
    return next(count for count in range(cpus, 0, -1) if gpus % count == 0)
