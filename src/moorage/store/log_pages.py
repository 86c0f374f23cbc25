"""Output as pages of lines."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from moorage.store.logs import Logs

_LONGEST_ENTRY_BYTES = 64 * 1024
_LARGEST_PAGE_BYTES = 1024**2
_QUOTED_END_BYTES = 8192
_QUOTED_LINE_CHARACTERS = 300


def read_page(
    logs: Logs,
    attempt_id: str,
    *,
    start_time: datetime | None = None,
    end_time: datetime | None = None,
    offset: int | None = None,
    limit: int,
    descending: bool = False,
) -> tuple[list[tuple[datetime, bytes]], int | None]:
    """Lines with their times, and the offset of the next page if there is one.

    A very long line comes in pieces. The entries of all pages add up to the output exactly.
    """
    timeline = logs.timeline(attempt_id)
    first = timeline.offset_at(start_time) if start_time else 0
    end = timeline.offset_at(end_time) if end_time else timeline.size
    if offset is not None and descending:
        end = min(end, offset)
    elif offset is not None:
        first = max(first, offset)
    if first >= end:
        return [], None

    size = min(end - first, _LARGEST_PAGE_BYTES)
    base = end - size if descending else first
    data = logs.read(attempt_id, base, size)
    spans = list(islice(_lines_backwards(data) if descending else _lines(data), limit))
    if size < end - first and sum(stop - start for start, stop in spans) == size:
        spans.pop()  # The edge of what was read may have cut this line.
    lines = [(timeline.time_at(base + start), data[start:stop]) for start, stop in spans]
    taken = sum(len(line) for _, line in lines)
    reached = end - taken if descending else first + taken
    return lines, reached if first < reached < end else None


def _lines(data: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(data):
        furthest = min(start + _LONGEST_ENTRY_BYTES, len(data))
        stop = data.find(b"\n", start, furthest) + 1 or furthest
        yield start, stop
        start = stop


def _lines_backwards(data: bytes) -> Iterator[tuple[int, int]]:
    stop = len(data)
    while stop > 0:
        furthest = max(stop - _LONGEST_ENTRY_BYTES, 0)
        start = data.rfind(b"\n", furthest, stop - 1) + 1 or furthest
        yield start, stop
        stop = start


def last_lines(logs: Logs, attempt_id: str, count: int) -> list[str]:
    """The end of the output as a terminal would have left it, shortened for a message."""
    tail = logs.read(
        attempt_id, max(0, logs.size(attempt_id) - _QUOTED_END_BYTES), _QUOTED_END_BYTES
    )
    lines = tail.decode(errors="replace").split("\n")
    shown = (line.rstrip().rpartition("\r")[2][-_QUOTED_LINE_CHARACTERS:] for line in lines)
    return [line for line in shown if line][-count:]
