"""What a session leads to: a command, or a connection."""

from __future__ import annotations

from typing import Iterator, Protocol

from .packets import Invocation


class Refusal(Exception):
    """The message is a sentence for users."""


class Guest(Protocol):
    """Its methods block. One thread takes the output, another gives input, and a third hangs up."""

    def write(self, data: bytes) -> None:
        """Raises `OSError` once nothing more is taken."""

    def close_input(self) -> None: ...

    def resize(self, columns: int, rows: int) -> None: ...

    def output(self) -> Iterator[tuple[int, bytes]]:
        """Packets of either stream."""

    def wait(self) -> int:
        """After the output."""

    def hang_up(self) -> None: ...


class Inside(Protocol):
    """The ways into a running job. Each raises `Refusal`."""

    def run(self, invocation: Invocation) -> Guest: ...

    def connect(self, port: int) -> Guest: ...
