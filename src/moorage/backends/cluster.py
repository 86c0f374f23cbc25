"""The interface of a backend that has a scheduler of its own."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from moorage.backends.executor import Launcher
from moorage.model.cluster import Node


@dataclass(frozen=True, slots=True)
class NodeNews:
    changed: tuple[Node, ...] = ()
    removed: tuple[str, ...] = ()
    is_whole: bool = False
    """`changed` has every node, and replaces all that was known."""
    sees_nodes: bool = True
    """False if we lack the right to. Declared pools are still listed."""
    limitation: str | None = None
    """What we can't see, and the right that it takes, in a sentence for users."""
    lacking: Mapping[str, str] = field(default_factory=dict)
    """The fields of a run that can't take effect there, each with the cause as a clause.

    `image` stands for any container. The others are `registry_auth`, `user`, `privileged`,
    `docker`, `shm_size` and `volumes` (folders of the host).
    """


@dataclass(frozen=True, slots=True)
class VolumeOrder:
    name: str
    """In the cluster."""
    size_bytes: int | None
    """None adopts one that exists."""
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ("ReadWriteOnce",)


class VolumeRefused(Exception):
    """Asking again would not help. The message is for users."""


class Cluster(Protocol):
    """An open connection. Every call may be repeated, and may raise `Unreachable`."""

    @property
    def executor(self) -> Launcher: ...

    def watch_nodes(self) -> AsyncGenerator[NodeNews, None]:
        """First the whole picture, then what changes, for as long as the cluster answers."""

    async def look_again(self) -> NodeNews | None:
        """The whole picture, from a cluster that must be asked. None if the last is fresh."""

    async def provide_volume(self, order: VolumeOrder) -> int:
        """Create or adopt it, and return its size in bytes."""

    async def delete_volume(self, name: str) -> None:
        """Unless it was adopted: we delete only what carries this installation's id."""
