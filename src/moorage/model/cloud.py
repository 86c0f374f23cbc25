"""What a cloud has for sale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from moorage.model.hardware import Arch, GpuModel


@dataclass(frozen=True, slots=True)
class MachineSize:
    """As it is sold. The machine itself reports a little less memory."""

    arch: Arch
    cpus: int
    memory_bytes: int
    gpus: tuple[GpuModel, ...] = ()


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
