"""Output as pages of lines."""

import re
from datetime import datetime

from moorage.store.logs import Logs

_LONGEST_ENTRY_BYTES = 64 * 1024
_LARGEST_PAGE_BYTES = 1024**2
_ENTRY = re.compile(
    rb"[^\n]{0,%d}\n|[^\n]{1,%d}" % (_LONGEST_ENTRY_BYTES - 1, _LONGEST_ENTRY_BYTES)
)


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
    entries = _ENTRY.finditer(logs.read(attempt_id, base, size))
    found = list(entries)[::-1] if descending else list(entries)
    if size < end - first:
        del found[-1:]  # The edge of what was read may have cut this line.
    found = found[:limit]
    lines = [(timeline.time_at(base + entry.start()), entry[0]) for entry in found]
    if not found:
        return [], None
    reached = base + (found[-1].start() if descending else found[-1].end())
    return lines, reached if first < reached < end else None


def last_lines(logs: Logs, attempt_id: str, count: int) -> list[str]:
    """The end of the output as a terminal would have left it, shortened for a message."""
    tail = logs.read(attempt_id, max(0, logs.size(attempt_id) - 8192), 8192)
    lines = tail.decode(errors="replace").split("\n")
    shown = (line.rstrip().rpartition("\r")[2][-300:] for line in lines)
    return [line for line in shown if line][-count:]
