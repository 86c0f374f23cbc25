"""How a machine is divided into the blocks that jobs are given."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Literal

from moorage.model.hardware import Arch, Gpu, GpuModel, Hardware

Division = int | Literal["auto", "per-device"]
"""A number of equal blocks, as many as there can be, or one per core and one per GPU."""


@dataclass(frozen=True, slots=True)
class BlockKind:
    """Some interchangeable blocks of a machine, and what each of them holds."""

    numbers: range
    cpus: int
    memory_bytes: int
    gpus: tuple[GpuModel, ...]


@dataclass(frozen=True, slots=True)
class Share:
    """What some blocks of a machine add up to. The disk is common to all of them."""

    arch: Arch
    cpus: int
    memory_bytes: int
    disk_bytes: int
    gpus: tuple[GpuModel, ...]
    blocks: int
    total_blocks: int


@dataclass(frozen=True, slots=True)
class Shape:
    """A divided machine, without its identity: like machines have equal shapes."""

    arch: Arch
    disk_bytes: int
    kinds: tuple[BlockKind, ...]
    per_device: bool
    gpu_fault: str | None

    @property
    def blocks(self) -> range:
        return range(self.kinds[-1].numbers.stop)

    def share(self, blocks: Collection[int]) -> Share:
        parts = [kind for block in blocks for kind in self.kinds if block in kind.numbers]
        return Share(
            arch=self.arch,
            cpus=sum(part.cpus for part in parts),
            memory_bytes=sum(part.memory_bytes for part in parts),
            disk_bytes=self.disk_bytes,
            gpus=tuple(gpu for part in parts for gpu in part.gpus),
            blocks=len(blocks),
            total_blocks=len(self.blocks),
        )


@lru_cache(maxsize=1024)
def divide(hardware: Hardware, division: Division) -> Shape:
    if division == "per-device":
        kinds = _one_block_per_device(hardware)
    else:
        kinds = (_equal_blocks(hardware, division),)
    return Shape(
        hardware.arch, hardware.disk_bytes, kinds, division == "per-device", hardware.gpu_fault
    )


def gpus_in(hardware: Hardware, division: Division, blocks: Iterable[int]) -> tuple[Gpu, ...]:
    """The very cards that these blocks hold."""
    unassigned = iter(hardware.gpus)
    by_block = {
        number: [next(unassigned) for _ in kind.gpus]
        for kind in divide(hardware, division).kinds
        for number in kind.numbers
    }
    return tuple(gpu for block in sorted(blocks) for gpu in by_block[block])


def _one_block_per_device(hardware: Hardware) -> tuple[BlockKind, ...]:
    kinds = [BlockKind(range(hardware.cpus), 1, hardware.memory_bytes // hardware.cpus, ())]
    for model, cards in groupby(gpu.model for gpu in hardware.gpus):
        first = kinds[-1].numbers.stop
        kinds.append(BlockKind(range(first, first + len(list(cards))), 0, 0, (model,)))
    return tuple(kinds)


def _equal_blocks(hardware: Hardware, count: int | Literal["auto"]) -> BlockKind:
    if count == "auto":
        count = min(hardware.cpus, len(hardware.gpus)) or hardware.cpus
    gpus = tuple(gpu.model for gpu in hardware.gpus[: len(hardware.gpus) // count])
    return BlockKind(range(count), hardware.cpus // count, hardware.memory_bytes // count, gpus)
