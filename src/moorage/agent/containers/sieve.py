"""Finds a word of ours among a command's output."""

from __future__ import annotations


class Sieve:
    """Takes one mark out of a stream, holding back only what could be its beginning."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._held = b""
        self.has_found = False

    def feed(self, data: bytes) -> bytes:
        if self.has_found:
            return data
        before, mark, after = (self.release() + data).partition(self._mark)
        if mark:
            self.has_found = True
            return before + after
        starts = range(max(0, len(before) - len(self._mark)), len(before) + 1)
        start = next(each for each in starts if self._mark.startswith(before[each:]))
        self._held = before[start:]
        return before[:start]

    def release(self) -> bytes:
        held, self._held = self._held, b""
        return held
