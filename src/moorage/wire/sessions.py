"""Getting inside a running job."""

from enum import IntEnum

from typing_extensions import TypedDict

CHUNK_BYTES = 256 * 1024


class Kind(IntEnum):
    """The first byte of each binary message on a session's WebSocket."""

    DATA = 0
    ERROR_DATA = 1
    END = 2
    """The sender has no more data."""
    START = 3
    """A `Start` in JSON. The server answers with an empty one, or with a fault."""
    RESIZE = 4
    """`[columns, rows]` in JSON."""
    EXIT = 5
    """The exit status in decimal."""
    FAULT = 6
    """Why the server ends the session, as a sentence."""


class Terminal(TypedDict):
    kind: str
    columns: int
    rows: int


class Start(TypedDict):
    command: list[str]
    """Empty for the job's shell."""
    env: dict[str, str]
    terminal: Terminal | None


class SshAccess(TypedDict):
    hostname: str
    port: int
    host_key: str
    private_key: str
    """The caller's."""


def ssh_user(project: str, run: str, place: tuple[int, int] | None = None) -> str:
    """The SSH user name that stands for a run, or for its job and replica in `place`."""
    return ".".join([project, run, *map(str, place or ())])
