"""What the server and the agent say to each other.

The agent prints `GREETING`, and from then on both sides send frames: two big-endian 32-bit
lengths, a JSON header and a body of raw bytes. A request's header is `{id, op, args}`. Replies
come in any order, as `{id, result}` or `{id, error}`. The op `cancel` withdraws the request
with its id, and has no reply.

Output and uploads move one chunk per request, which is all the flow control there is. The server
always brings its own agent, so this is not a stored format and has no version.
"""

from __future__ import annotations

import json
import re
import struct
from typing import Any, Literal, NamedTuple, Protocol, Tuple, TypedDict

GREETING = b"moorage agent ready\n"
MAX_FRAME_BYTES = 4 * 1024**2
CHUNK_BYTES = 256 * 1024
# A machine keeps the watchdog of its first boot, so no later agent may move this.
ACTIVITY_FILE = "/var/lib/moorage-watchdog/activity"

_LENGTHS = struct.Struct("!II")
_ATTEMPT_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")

Ending = Literal[
    "exited",
    "stopped",
    "timed_out",
    "out_of_memory",
    "setup_failed",
    "pull_failed",
    "refused",
    "lost",
]
Progress = Tuple[int, int]
"""The bytes of an image that have been fetched, and of how many; 0 while that is unknown."""


class Archive(TypedDict):
    upload: str
    destination: str
    loose: bool


class Checkout(TypedDict):
    destination: str
    url: str | None
    branch: str | None
    commit: str | None
    single_branch: bool
    skip_if_exists: bool
    patch_upload: str | None
    author_name: str | None
    author_email: str | None
    token: str | None
    private_key: str | None


class Disk(TypedDict):
    devices: list[str]
    path: str
    may_format: bool


class Container(TypedDict):
    image: str
    registry_login: tuple[str, str] | None
    """The user's name, and their password."""
    user: str | None
    privileged: bool
    mounts: list[tuple[str, str]]
    """A path on the host, and where it appears."""
    disks: list[Disk]
    cpu_millis: int | None
    memory_bytes: int | None
    shm_bytes: int | None
    host_network: bool
    peer_key: tuple[str, str] | None
    """The public half, and the private one."""


class Listening(TypedDict):
    port: int
    may_differ: bool


class Launch(TypedDict):
    command: list[str]
    env: dict[str, str]
    working_dir: str | None
    container: Container | None
    python: str | None
    gpu_ids_by_vendor: dict[str, list[str]]
    peers: list[tuple[str, int]]
    checkout: Checkout | None
    archives: list[Archive]
    max_duration_seconds: int | None
    stop_duration_seconds: int | None
    gated: bool
    listening: Listening | None


class Whereabouts(TypedDict):
    """Where the host reaches a job's ports."""

    address: str | None
    """None is the host's loopback, in either family."""
    published: list[tuple[int, int]]
    """A container's port, and the one that leads to it. Empty where all keep their numbers."""


class Fact(TypedDict, total=False):
    kind: Literal["ready", "started", "ended"]
    at: float
    working_dir: str
    container_id: str | None
    port: int | None
    whereabouts: Whereabouts | None
    ending: Ending
    exit_status: int | None
    message: str | None


class News(TypedDict):
    """The answer to `read`. Its output belongs after `ready` and `started`, and before `ended`."""

    pulling: Progress | None
    """It belongs before every fact."""
    facts: list[Fact]
    now: float
    """The host's clock, on which the facts were dated."""


class Card(TypedDict):
    id: str
    vendor: str
    product: str
    memory_mib: int | None
    """None for a card that shares the machine's memory."""
    driver: str | None


class Machine(TypedDict):
    arch: Literal["x86", "arm"]
    cpus: int
    memory_bytes: int
    disk_bytes: int
    cards: list[Card]
    gpu_fault: str | None
    engine_fault: str | None
    addresses: list[str]
    fingerprint: str


class Usage(TypedDict):
    cpu_seconds: float
    memory_bytes: int


class CardUsage(TypedDict):
    busy_percent: int | None
    memory_bytes: int | None


class Measurement(TypedDict):
    attempts: dict[str, Usage]
    gpus: dict[str, CardUsage]


class Frame(NamedTuple):
    header: dict[str, Any]
    body: bytes = b""


class BadFrame(ValueError):
    pass


class FrameTooLarge(BadFrame):
    def __init__(self, size_bytes: int) -> None:
        super().__init__(f"a message of {size_bytes} bytes is over the limit of {MAX_FRAME_BYTES}")


class FrameSource(Protocol):
    async def readexactly(self, n: int, /) -> bytes: ...


def encode_frame(frame: Frame) -> bytes:
    header = json.dumps(frame.header).encode()
    if len(header) + len(frame.body) > MAX_FRAME_BYTES:
        raise FrameTooLarge(len(header) + len(frame.body))
    return b"".join((_LENGTHS.pack(len(header), len(frame.body)), header, frame.body))


async def read_frame(source: FrameSource) -> Frame:
    """Raises `BadFrame`, or `EOFError` once the stream has ended."""
    header_bytes, body_bytes = _LENGTHS.unpack(await source.readexactly(_LENGTHS.size))
    if header_bytes + body_bytes > MAX_FRAME_BYTES:
        raise FrameTooLarge(header_bytes + body_bytes)
    header = _read_header(await source.readexactly(header_bytes))
    return Frame(header, await source.readexactly(body_bytes))


def _read_header(written: bytes) -> dict[str, Any]:
    try:
        header = json.loads(written)
    except (ValueError, RecursionError):
        raise BadFrame("a message's header is not JSON") from None
    if not isinstance(header, dict) or type(header.get("id")) is not int:
        raise BadFrame("a message has no id")
    return header


def check_attempt_id(attempt_id: str) -> str:
    """An id becomes a file's name, and part of a socket's short address."""
    if not _ATTEMPT_ID.fullmatch(attempt_id):
        raise ValueError(f"{attempt_id!r} is not an attempt id")
    return attempt_id
