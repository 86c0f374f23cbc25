"""The interface for running one more command inside a running attempt."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol


class ExecRefused(Exception):
    """The command could not be begun. The message is for users."""


@dataclass(frozen=True, slots=True)
class Terminal:
    kind: str
    """What `TERM` is set to."""
    columns: int
    rows: int


@dataclass(frozen=True, slots=True)
class Invocation:
    """It runs as the job's user, in the job's working directory, with the job's variables."""

    command: tuple[str, ...]
    """As arguments. One that is not found exits with 127, as in a shell."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    terminal: Terminal | None = None


@dataclass(frozen=True, slots=True)
class Chunk:
    data: bytes
    is_error: bool = False
    """From standard error. With a terminal there is only one stream."""


class Process(Protocol):
    """Both directions go at the pace of their reader. Every call may raise `Unreachable`."""

    async def write(self, data: bytes) -> None:
        """What is written after it has ended is dropped."""

    async def close_input(self) -> None: ...

    async def resize(self, columns: int, rows: int) -> None: ...

    def output(self) -> AsyncIterator[Chunk]:
        """Every byte, until it has ended."""

    async def wait(self) -> int:
        """After the output: its exit status as a shell reports it, such as 137 for signal 9."""
