"""Changes to the state that can be taken back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from moorage.control.clock import Clock
from moorage.control.state import State
from moorage.model.change import Change, Row, RowKey, key_of

R = TypeVar("R", bound=Row)


class Transaction:
    """Each change shows in `state` at once, so that the next step builds on it."""

    def __init__(self, state: State, clock: Clock) -> None:
        self.state = state
        self.clock = clock
        self._journal: list[Change] = []

    def add(self, row: R) -> R:
        self._record(Change(None, row))
        return row

    def replace(self, before: R, after: R) -> R:
        if after != before:
            self._record(Change(before, after))
        return after

    def remove(self, row: Row) -> None:
        self._record(Change(row, None))

    @property
    def journal(self) -> list[Change]:
        """Every step so far, in order."""
        return list(self._journal)

    @property
    def steps(self) -> int:
        return len(self._journal)

    def steps_since(self, count: int) -> list[Change]:
        return self._journal[count:]

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Take back what the block did if it fails, and keep what came before."""
        length = len(self._journal)
        try:
            yield
        except Exception:
            self.take_back(keep=length)
            raise

    def take_back(self, keep: int = 0) -> None:
        while len(self._journal) > keep:
            self.state.apply(self._journal.pop().reversed())

    def _record(self, change: Change) -> None:
        self.state.apply(change)
        self._journal.append(change)


def net(journal: list[Change]) -> list[Change]:
    """One change for each row, from how it began to how it ended."""
    first: dict[RowKey, Row | None] = {}
    last: dict[RowKey, Row | None] = {}
    for change in journal:
        key = key_of(change.row)
        first.setdefault(key, change.before)
        last[key] = change.after
    return [Change(first[key], after) for key, after in last.items() if first[key] or after]
