"""The interface of everything that runs attempts."""

import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from moorage.backends.exec import Invocation, Process
from moorage.model.cluster import Demand
from moorage.model.hardware import Gpu, Hardware


class Unreachable(Exception):
    """The connection could not be made, or broke. The message is for users."""


class HostKeyChanged(Unreachable):
    """A host showed another key than the one that was pinned."""


@dataclass(frozen=True, slots=True)
class SshLogin:
    hostname: str
    port: int
    user: str
    private_key: str = field(repr=False)
    host_key: str | None = None
    """The only key to accept, as a line of `authorized_keys` has it. None accepts any."""


@dataclass(frozen=True, slots=True)
class Archive:
    """A tar of one file or folder, which appears at `destination`."""

    source: Path
    destination: str
    loose: bool = False
    """The tar has any number of top entries, which appear inside `destination`."""


@dataclass(frozen=True, slots=True)
class Checkout:
    """A Git work tree to rebuild at `destination`: a clone, then the user's local changes."""

    destination: str
    url: str | None
    """None starts from an empty repository, so that `patch` carries every file."""
    branch: str | None = None
    commit: str | None = None
    single_branch: bool = True
    skip_if_exists: bool = False
    patch: Path | None = None
    author_name: str | None = None
    author_email: str | None = None
    token: str | None = field(default=None, repr=False)
    private_key: str | None = field(default=None, repr=False)
    is_trusted: bool = False
    """Where the server does the cloning, it may use its own files and logins for this one."""


@dataclass(frozen=True, slots=True)
class Peer:
    """One of the nodes that work together, as the MPI host file lists it."""

    address: str
    gpus: int


@dataclass(frozen=True, slots=True)
class Mount:
    host_path: str
    path: str


@dataclass(frozen=True, slots=True)
class VolumeMount:
    volume: str
    """Its name in the cluster."""
    path: str
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class DiskMount:
    """A block device that a cloud has attached to the host, for this attempt alone."""

    devices: tuple[str, ...]
    """The paths by which the host may know it. The first that exists counts."""
    path: str
    may_format: bool
    """Even then, only if it holds nothing."""


@dataclass(frozen=True, slots=True)
class RegistryLogin:
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class KeyPair:
    """In OpenSSH's formats."""

    public: str
    private: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Container:
    image: str
    registry_login: RegistryLogin | None = None
    user: str | None = None
    privileged: bool = False
    mounts: tuple[Mount, ...] = ()
    volumes: tuple[VolumeMount, ...] = ()
    disks: tuple[DiskMount, ...] = ()
    cpu_millis: int | None = None
    memory_bytes: int | None = None
    shm_bytes: int | None = None
    host_network: bool = True
    peer_key: KeyPair | None = None
    """Lets `ssh ADDRESS` reach each peer's container, where the image has OpenSSH."""


@dataclass(frozen=True, slots=True)
class Listening:
    """The port that a replica serves on."""

    port: int
    may_differ: bool = False
    """Where the port is taken, a plain process gets another, and finds it in `PORT`."""


@dataclass(frozen=True, slots=True)
class Launch:
    """All that it takes to run one attempt. Relative paths start at the working directory."""

    attempt_id: str
    command: tuple[str, ...]
    """It replaces an image's entrypoint and arguments. Empty, it leaves them as they are."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    working_dir: str | None = None
    """None is the image's, or without one the attempt's own scratch folder."""
    container: Container | None = None
    """None runs a plain process."""
    python: str | None = None
    """For a plain process only."""
    gpus: tuple[Gpu, ...] = ()
    demand: Demand | None = None
    """On a cluster, in place of `gpus` and the container's limits."""
    peers: tuple[Peer, ...] = ()
    rank: int = 0
    """Its own place among `peers`."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """The run's, for what a backend creates for the attempt. A host creates nothing that lasts."""
    label: str = ""
    """The run's name, for people who look at the backend with its own tools."""
    checkout: Checkout | None = None
    archives: tuple[Archive, ...] = ()
    max_duration_seconds: int | None = None
    stop_duration_seconds: int | None = None
    """The grace that follows `max_duration_seconds`. None waits for ever."""
    gated: bool = False
    """Prepare everything, report `Ready`, and hold the command until `release`."""
    listening: Listening | None = None
    """A host on whose network the port can't be had refuses the attempt, before `Ready`."""


@dataclass(frozen=True, slots=True)
class Waiting:
    """Why a cluster has not started it yet, in the cluster's words."""

    message: str


@dataclass(frozen=True, slots=True)
class Bound:
    """A cluster has given it a node."""

    node: str


@dataclass(frozen=True, slots=True)
class Pulling:
    """The image is being fetched. Of these, a follower may be given only the latest."""

    done_bytes: int = 0
    total_bytes: int = 0
    """0 while it is unknown."""


@dataclass(frozen=True, slots=True)
class Ready:
    """A gated attempt is prepared and waits for its release."""

    address: str | None = None
    """Where its peers reach it, if only the backend could know."""


@dataclass(frozen=True, slots=True)
class Started:
    at: datetime
    working_dir: str
    port: int | None = None
    """The one that it was given, where that is a port of the host's own network."""


@dataclass(frozen=True, slots=True)
class Output:
    data: bytes


class Ending(StrEnum):
    EXITED = "exited"
    STOPPED = "stopped"
    TIMED_OUT = "timed_out"
    OUT_OF_MEMORY = "out_of_memory"
    SETUP_FAILED = "setup_failed"
    """The run is to blame, and would fail elsewhere too."""
    PULL_FAILED = "pull_failed"
    REFUSED = "refused"
    """The host is to blame, and the command never ran. Another host may do."""
    NO_ROOM = "no_room"
    """A cluster's scheduler or quota would not take it, and it was withdrawn."""
    INTERRUPTED = "interrupted"
    """A cluster evicted or preempted it."""
    NODE_FAILED = "node_failed"
    LOST = "lost"


@dataclass(frozen=True, slots=True)
class Ended:
    """The attempt and all that it started are gone."""

    at: datetime
    ending: Ending
    exit_status: int | None = None
    """As a shell reports it: 137 for signal 9. None if the command never ran, or was lost."""
    message: str | None = None


Fact = Waiting | Bound | Pulling | Ready | Started | Output | Ended


@dataclass(frozen=True, slots=True)
class Usage:
    cpu_seconds: float
    """Since the attempt began."""
    memory_bytes: int
    """Its working set, without caches that could be dropped."""


@dataclass(frozen=True, slots=True)
class GpuUsage:
    """None is what the card doesn't report."""

    busy_percent: int | None
    memory_bytes: int | None


@dataclass(frozen=True, slots=True)
class Measurement:
    """What could not be measured is left out."""

    attempts: Mapping[str, Usage]
    gpus: Mapping[str, GpuUsage]


class Launcher(Protocol):
    """An open connection to a place that runs attempts.

    Attempts outlive the connection. Every call may be repeated, on this connection or a later
    one, to no further effect, and raises `Unreachable` once the connection has broken.
    """

    async def list_attempts(self) -> frozenset[str]:
        """The ids of this installation's attempts that have not been forgotten."""

    async def start(self, launch: Launch) -> None:
        """Begin an attempt, unless its id was ever started or stopped. Failure is a fact."""

    async def release(self, attempt_id: str, final: Launch | None = None) -> None:
        """Let a gated attempt run its command.

        Where peers' addresses come with `Ready`, `final` is the launch again with those filled in.
        Only its command's words, its variables' values and its peers differ.
        """

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> None:
        """Ask an attempt to end, and kill it after the grace; the earliest deadline wins.

        An unknown id gets a tombstone, so that a late `start` does nothing.
        """

    def follow(self, attempt_id: str, offset: int) -> AsyncIterator[Fact]:
        """Every fact so far and to come, in order, with the output from byte `offset` on.

        `Ended` is the last. An attempt that is unknown here has ended as lost.
        """

    async def connect(self, attempt_id: str, port: int) -> socket.socket:
        """A non-blocking stream to a port of a running attempt, as if opened from inside it.

        Where nothing listens, it raises `ConnectionError`, or the stream ends without a byte.
        """

    def exec(self, attempt_id: str, invocation: Invocation) -> AbstractAsyncContextManager[Process]:
        """Run a command inside a running attempt. Raises `ExecRefused`.

        Leaving the block hangs up on it. What it leaves in the background ends with the attempt.
        """

    async def forget(self, attempt_id: str) -> None:
        """Drop what is kept of an ended attempt, but for its tombstone."""

    async def wait_broken(self) -> Unreachable:
        """Return the cause once the connection breaks."""


class Executor(Launcher, Protocol):
    """One machine."""

    @property
    def host_keys(self) -> tuple[str, ...]:
        """The key that each `SshLogin` on the way here showed."""

    async def describe(self) -> Hardware: ...

    async def measure(self) -> Measurement:
        """What the running attempts use, and the GPUs by id."""
