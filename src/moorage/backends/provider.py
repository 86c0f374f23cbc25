"""The interface of a cloud that sells hosts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from moorage.backends.executor import KeyPair
from moorage.model.cloud import Catalog, CloudOffer


class CloudFault(Exception):
    """A call failed, and may or may not have taken effect. The message is for users."""


class Scope(Enum):
    """How much else would be refused too."""

    ZONE = auto()
    """No capacity: another zone may have this type."""
    OFFER = auto()
    """Such as a quota: another type or region may do."""
    CLOUD = auto()
    """Such as credentials, or a missing permission."""


class CloudRefusal(CloudFault):
    """It took no effect, and asking again soon would not help."""

    def __init__(self, message: str, scope: Scope = Scope.CLOUD) -> None:
        super().__init__(message)
        self.scope = scope


@dataclass(frozen=True, slots=True)
class MachineOrder:
    token: str
    """The id of our instance. One token makes at most one machine."""
    name: str
    offer: CloudOffer
    zone: str
    disk_bytes: int
    login_key: str
    """The public key that we will log in with."""
    host_key: KeyPair
    """Ed25519. The same key may be spelt differently when an order is repeated."""
    abandoned_after_seconds: int | None
    """With no job and no word from a server for so long, it ends itself."""
    group: str | None = None
    """Machines that share it reach each other, and stand close together."""
    reservation: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


class Phase(Enum):
    ALIVE = auto()
    ENDING = auto()
    """It runs no job any more, or won't in a moment, but has yet to be terminated or to go."""
    GONE = auto()


@dataclass(frozen=True, slots=True)
class Machine:
    token: str
    id: str
    phase: Phase
    user: str
    address: str | None = None
    """Where the server reaches its SSH, once that is known."""
    private_address: str | None = None
    was_interrupted: bool = False
    """The cloud took a spot machine back."""
    reason: str | None = None
    """Why it is not alive, in the cloud's words."""


@dataclass(frozen=True, slots=True)
class DiskOrder:
    token: str
    """The id of our volume. One token makes at most one disk."""
    name: str
    region: str
    zone: str | None
    size_bytes: int | None
    adopted_id: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class CloudDisk:
    id: str
    zone: str
    size_bytes: int


class Provider(Protocol):
    """Every call may be repeated, ends within a minute or two, and may raise `CloudFault`.

    All that it creates carries the installation's id, and it destroys nothing that lacks it.
    """

    async def catalog(self) -> Catalog:
        """Called every few minutes. While no price has changed, `offers` is the same object."""

    async def launch(self, order: MachineOrder) -> Machine:
        """Return once the cloud has accepted it, or had already."""

    async def list_machines(self, region: str) -> Sequence[Machine]:
        """Ours. A new one may be missing for a while, and one that has gone stays for a while."""

    async def terminate(self, region: str, machine_id: str) -> None: ...

    async def tidy(self, region: str, groups_in_use: Collection[str]) -> None:
        """Delete what was made for any other `group`, as far as that can be done yet."""

    async def provide_disk(self, order: DiskOrder) -> CloudDisk:
        """Create or adopt it, and return once it can be attached."""

    async def attach_disk(self, region: str, disk_id: str, machine_id: str) -> tuple[str, ...]:
        """Return once it is attached, with the paths by which the machine may know the device."""

    async def detach_disk(self, region: str, disk_id: str, machine_id: str) -> None:
        """Return once it is not attached to that machine."""

    async def delete_disk(self, region: str, token: str) -> None:
        """The one that this token made, if there is one."""
