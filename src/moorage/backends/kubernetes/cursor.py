"""Byte offsets in a log that is served only from the start of its newest file."""

import re
from dataclasses import dataclass

GAP = b"\n[moorage: the node rotated this log. Output may be missing or repeated here.]\n"

_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)(?= )")
_LONGEST_STAMP_BYTES = 40


@dataclass(frozen=True, slots=True)
class Anchor:
    """The line with this time stamp begins at this byte of the output."""

    stamp: bytes
    offset: int

    @classmethod
    def parse(cls, text: str) -> "Anchor":
        stamp, offset = text.split()
        return cls(stamp.encode(), int(offset))

    def __str__(self) -> str:
        return f"{self.stamp.decode()} {self.offset}"


class Cursor:
    """Takes reading after reading of a log with time stamps, and gives each byte once."""

    def __init__(self, offset: int, origin: bytes | None, anchor: Anchor | None) -> None:
        self.origin = origin
        """The stamp of the very first line. A reading that begins with another was rotated."""
        self.anchor = anchor
        self.gaps = 0
        self._offset = offset
        self.rewind()

    def rewind(self) -> str | None:
        """Another reading begins. Returns the time before which it may leave everything out."""
        self._position: int | None = None
        self._stamp = b""
        self._held = b""
        self._is_mid_line = False
        self.complaint = b""
        """A kubelet that fails says so in the log itself, without a stamp."""
        if self.anchor is None or self.anchor.offset > self._offset:
            return None
        return re.sub(r"\.\d+", "", self.anchor.stamp.decode())

    def take(self, chunk: bytes) -> bytes:
        data, self._held = self._held + chunk, b""
        fresh, start = [], 0
        while start < len(data) and not (self.complaint and self._stamp):
            end = data.find(b"\n", start) + 1 or len(data)
            if not self._is_mid_line:
                if stamp := _STAMP.match(data, start, end):
                    fresh.append(self._begin_line(stamp[0]))
                    start = stamp.end() + 1
                elif end == len(data) and end - start < _LONGEST_STAMP_BYTES:
                    self._held = data[start:]
                    break
                else:
                    # Or, if stamps follow, the rest of a long line that the reading began within.
                    self.complaint, self._position = data[start:end], None
            self._is_mid_line = not data.endswith(b"\n", start, end)
            if self._position is not None:
                fresh.append(data[start + max(0, self._offset - self._position) : end])
                self._position += end - start
                self._offset = max(self._offset, self._position)
            start = end
        return b"".join(fresh)

    def _begin_line(self, stamp: bytes) -> bytes:
        notice, anchor, is_first = b"", self.anchor, not self._stamp
        if is_first and self.origin in (None, stamp):
            self.origin, self._position = stamp, 0
        elif is_first and (not anchor or anchor.stamp < stamp or anchor.offset > self._offset):
            notice = GAP
            self.gaps += 1
            self._position = self._offset = self._offset + len(GAP)
            anchor = None
        elif self._position is None and anchor and stamp >= anchor.stamp:
            self._position = anchor.offset
        is_ahead = anchor is None or stamp > anchor.stamp or anchor.offset > self._offset
        if self._position is not None and is_ahead:
            self.anchor = Anchor(stamp, self._position)
        self._stamp, self.complaint = stamp, b""
        return notice
