"""What the server and a session say to each other, through an agent that only passes it on.

A packet is a kind, three zeros, a big-endian 32-bit length and a body, as in an engine's streams.
A session is its supervisor's code, which outlives upgrades, so every later server must speak this.
"""

from __future__ import annotations

import struct
from typing import TypedDict

INPUT = 0
OUTPUT = 1
ERROR_OUTPUT = 2
END_OF_INPUT = 10
RESIZE = 11
"""JSON: the columns and the rows."""
RUN = 12
"""JSON: an `Invocation`. This or `CONNECT` comes first."""
CONNECT = 13
"""JSON: a port."""
OPENED = 14
REFUSED = 15
"""A sentence, in place of `OPENED`."""
EXITED = 16
"""JSON: the status. No output follows."""

NOT_RUNNING = "The job is not running."
KILLED_STATUS = 137

_HEAD = struct.Struct("!BxxxI")


class Invocation(TypedDict):
    command: list[str]
    env: dict[str, str]
    terminal: tuple[int, int] | None
    """Its columns and rows."""


def pack(kind: int, body: bytes = b"") -> bytes:
    return _HEAD.pack(kind, len(body)) + body


class Unpacker:
    def __init__(self) -> None:
        self._unread = b""

    def feed(self, received: bytes) -> list[tuple[int, bytes]]:
        """The kind and the body of each packet that is now whole."""
        data, position, packets = self._unread + received, 0, []
        while len(data) - position >= _HEAD.size:
            kind, length = _HEAD.unpack_from(data, position)
            end = position + _HEAD.size + length
            if end > len(data):
                break
            packets.append((kind, data[end - length : end]))
            position = end
        self._unread = data[position:]
        return packets
