"""Takes the last output of an exec from its engine, however slow our own reader is.

Docker gives an exited command's output 2s, and until that is taken, it deals with no other exit in
the container.
"""

from __future__ import annotations

import collections
import threading
import time
from typing import Callable, Iterator

_USUAL_BYTES = 512 * 1024
# More than an engine and its pipes can hold.
_LAST_BYTES = 16 * 1024**2
_STALL_SECONDS = 0.25


def read_ahead(
    packets: Iterator[tuple[int, bytes]], has_exited: Callable[[], bool]
) -> Iterator[tuple[int, bytes]]:
    held: collections.deque[tuple[int, bytes] | None] = collections.deque()
    held_bytes = 0
    changed = threading.Condition()

    def put(packet: tuple[int, bytes] | None) -> None:
        nonlocal held_bytes
        with changed:
            held.append(packet)
            held_bytes += len(packet[1]) if packet else 0
            changed.notify_all()

    def await_room(limit_bytes: int) -> None:
        with changed:
            changed.wait_for(lambda: held_bytes < limit_bytes, _STALL_SECONDS)

    def fill() -> None:
        limit_bytes, next_look = _USUAL_BYTES, 0.0
        try:
            for packet in packets:
                put(packet)
                while held_bytes >= limit_bytes:
                    if limit_bytes == _USUAL_BYTES and time.monotonic() >= next_look:
                        limit_bytes = _LAST_BYTES if has_exited() else limit_bytes
                        next_look = time.monotonic() + _STALL_SECONDS
                    await_room(limit_bytes)
        finally:
            put(None)

    threading.Thread(target=fill).start()
    while True:
        with changed:
            changed.wait_for(lambda: held)
            packet = held.popleft()
            held_bytes -= len(packet[1]) if packet else 0
            changed.notify_all()
        if not packet:
            return
        yield packet
