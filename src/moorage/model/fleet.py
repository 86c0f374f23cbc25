"""Fleets, their instances, and who holds each block."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from moorage.model.hardware import Hardware
from moorage.model.shape import Division, Shape, divide
from moorage.spec.fleet import Fleet as FleetConfiguration


class FleetStatus(StrEnum):
    ACTIVE = "active"
    TERMINATING = "terminating"
    TERMINATED = "terminated"


@dataclass(frozen=True, slots=True)
class Fleet:
    id: str
    project_id: str
    name: str
    configuration: FleetConfiguration
    created_at: datetime
    built_in: bool = False
    """The server's own machine: for admins, and by name only once other fleets exist."""
    status: FleetStatus = FleetStatus.ACTIVE

    @property
    def has_queue(self) -> bool:
        return bool(self.configuration.queue)


class InstanceStatus(StrEnum):
    """Idle and busy are not here: they follow from the allocations."""

    PROVISIONING = "provisioning"
    READY = "ready"
    TERMINATING = "terminating"
    TERMINATED = "terminated"


@dataclass(frozen=True, slots=True)
class Listing:
    """How an instance appears in an offer, and what a run's filters test."""

    backend: str
    region: str
    instance_type: str
    price_microdollars: int = 0
    """For one hour of the whole instance."""


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    fleet_id: str
    num: int
    name: str
    listing: Listing
    hostname: str
    division: Division
    created_at: datetime
    status: InstanceStatus = InstanceStatus.PROVISIONING
    hardware: Hardware | None = None
    fault: str | None = None
    """Why it can't be reached, while it can't."""
    finished_at: datetime | None = None

    @property
    def shape(self) -> Shape | None:
        return divide(self.hardware, self.division) if self.hardware else None


@dataclass(frozen=True, slots=True)
class Allocation:
    instance_id: str
    block: int
    attempt_id: str
