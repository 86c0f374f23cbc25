"""What a cloud has for sale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from moorage.model.hardware import Gpu, GpuModel, Hardware
from moorage.spec.resources import Arch


@dataclass(frozen=True, slots=True)
class MachineSize:
    """As it is sold. The machine itself reports a little less memory."""

    arch: Arch
    cpus: int
    memory_bytes: int
    gpus: tuple[GpuModel, ...] = ()

    @classmethod
    def of(cls, sold: Hardware) -> Self:
        return cls(sold.arch, sold.cpus, sold.memory_bytes, tuple(gpu.model for gpu in sold.gpus))

    def as_hardware(self, disk_bytes: int) -> Hardware:
        """Its cards get their ids when it first answers."""
        cards = tuple(Gpu(str(index), model) for index, model in enumerate(self.gpus))
        return Hardware(self.arch, self.cpus, self.memory_bytes, disk_bytes, cards)


@dataclass(frozen=True, slots=True)
class CloudOffer:
    region: str
    instance_type: str
    size: MachineSize
    is_spot: bool
    price_microdollars: int
    """For one hour."""


@dataclass(frozen=True, slots=True)
class Reservation:
    zone: str
    instance_type: str


@dataclass(frozen=True, slots=True)
class Catalog:
    offers: tuple[CloudOffer, ...]
    """Only in the regions of `zones`."""
    zones: Mapping[str, tuple[str, ...]]
    """Those that a machine can be launched in, by region."""
    priced_at: datetime
    reservations: Mapping[str, Reservation] = field(default_factory=dict)
    """The account's active ones, by id."""
    limitation: str | None = None
    """What is missing or out of date, and why, in a sentence for users."""
