"""Fleets, their instances, and who holds each block."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from moorage.model.hardware import Hardware
from moorage.model.rental import Rental, Supply
from moorage.model.shape import Division, Shape, divide, division_fault
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.spec.fleet import QueueRules

BATCH_BACKENDS = frozenset({"slurm"})
"""Clusters that give a task all its nodes at once, have a queue, and can run plain processes."""
CLUSTER_BACKENDS = BATCH_BACKENDS | {"kubernetes"}

_DEFAULT_RULES = QueueRules.model_construct()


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
    supply: Supply = field(default_factory=Supply)

    @property
    def has_queue(self) -> bool:
        return bool(self.configuration.queue)

    @property
    def rules(self) -> QueueRules:
        """Without a queue, the defaults limit nobody."""
        queue = self.configuration.queue
        return queue if isinstance(queue, QueueRules) else _DEFAULT_RULES

    @property
    def is_elastic(self) -> bool:
        """It has no hosts of its own, but the right to create instances in a backend."""
        return not self.built_in and self.configuration.ssh_config is None

    @property
    def runs_processes(self) -> bool:
        """Whether a job without an image runs bare, and not in the default image."""
        return self.configuration.runtime == "process"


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
    zone: str = ""
    is_spot: bool = False
    reservation: str | None = None

    @property
    def is_cluster(self) -> bool:
        return self.backend in CLUSTER_BACKENDS

    @property
    def places(self) -> tuple[str, str, str]:
        """What may refuse to launch it: its zone, its region, or the whole cloud."""
        kind = f"{self.instance_type} (spot)" if self.is_spot else self.instance_type
        return (f"{kind} in {self.zone}", f"{kind} in {self.region}", self.backend)


@dataclass(frozen=True, slots=True)
class Hop:
    """One SSH login on the way to an instance."""

    hostname: str
    port: int
    user: str
    sealed_key: str
    host_key: str | None = None
    """Pinned at first contact."""


@dataclass(frozen=True)
class Instance:
    id: str
    fleet_id: str
    num: int
    name: str
    listing: Listing
    hostname: str
    division: Division
    created_at: datetime
    route: tuple[Hop, ...] = ()
    """The jump host, if any, then the host. Empty for the server's own machine."""
    internal_ip: str | None = None
    """Only if the fleet or the cloud states it."""
    status: InstanceStatus = InstanceStatus.PROVISIONING
    fingerprint: str | None = None
    """The machine that this instance has claimed, and that no other may use."""
    hardware: Hardware | None = None
    """What its blocks are cut from."""
    diminished: Hardware | None = None
    """What it reports instead, while some of its GPUs are missing."""
    fault: str | None = None
    """Why it can't be reached, while it can't."""
    lost_attempts: tuple[str, ...] = ()
    """Those that were given up on while it couldn't be reached, and may be running still."""
    is_drained: bool = False
    finished_at: datetime | None = None
    rental: Rental | None = None
    """Set if a cloud launches it."""

    @cached_property
    def shape(self) -> Shape | None:
        if self.hardware is None or division_fault(self.hardware, self.division):
            return None
        return divide(self.hardware, self.division)

    @property
    def is_on_cluster(self) -> bool:
        """It is one attempt's pod, and ends with it."""
        return self.listing.is_cluster

    @property
    def is_booting(self) -> bool:
        """It was launched and has never answered, so none of our jobs can be on it."""
        return self.rental is not None and self.rental.last_used_at is None

    @property
    def is_being_returned(self) -> bool:
        return self.rental is not None and self.status is InstanceStatus.TERMINATING

    def with_rental(self, **changes: Any) -> Self:
        assert self.rental is not None
        return replace(self, rental=replace(self.rental, **changes))

    @property
    def awaits_contact(self) -> bool:
        """It is new, or a user wants it tried again, and there is no result yet."""
        return self.status is InstanceStatus.PROVISIONING and self.fault is None

    def described(self, hardware: Hardware, *, is_busy: bool) -> Self:
        if self.rental and self.hardware:
            hardware = _as_sold(hardware, self.hardware)
        if (known := self.hardware) and not self.is_booting:
            has_all_gpus = set(known.gpus) <= set(hardware.gpus)
            if len(hardware.gpus) < len(known.gpus) or (is_busy and not has_all_gpus):
                return replace(self, diminished=hardware)
            if is_busy:
                # New hardware renumbers the blocks, which must not happen under a running job.
                hardware = replace(
                    known, engine_fault=hardware.engine_fault, addresses=hardware.addresses
                )
        return replace(self, hardware=hardware, diminished=None)

    def to_try_again(self) -> Self:
        if self.status is InstanceStatus.TERMINATING:
            return self
        return replace(self, status=InstanceStatus.PROVISIONING, fault=None)


def _as_sold(reported: Hardware, sold: Hardware) -> Hardware:
    """A machine reports less than it is sold with, and must still suit what it was bought for."""
    gpus = tuple(
        replace(card, id=real.id) for card, real in zip(sold.gpus, reported.gpus, strict=False)
    )
    sizes = {name: getattr(sold, name) for name in ("arch", "cpus", "memory_bytes", "disk_bytes")}
    return replace(reported, gpus=gpus, **sizes)


@dataclass(frozen=True, slots=True)
class Allocation:
    instance_id: str
    block: int
    attempt_id: str
