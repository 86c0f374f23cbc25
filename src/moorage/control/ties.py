"""Which unfinished runs belong to a sweep, and which wait for another run."""

from bisect import bisect_left, insort
from collections.abc import Sequence

from moorage.model.run import Run


class Ties:
    """An index of the state's, so that a change to one run costs only what is tied to it."""

    def __init__(self) -> None:
        self._held: dict[str, list[Run]] = {}
        self._under_way: dict[str, list[Run]] = {}
        self._followers: dict[str, list[Run]] = {}

    def held(self, sweep_id: str) -> Sequence[Run]:
        """The members whose turn has not come, in order."""
        return self._held.get(sweep_id, ())

    def under_way(self, sweep_id: str) -> Sequence[Run]:
        """Its other unfinished members, even those that wait for room or for a retry."""
        return self._under_way.get(sweep_id, ())

    def members(self, sweep_id: str) -> list[Run]:
        return [*self.under_way(sweep_id), *self.held(sweep_id)]

    def followers(self, run_id: str) -> list[Run]:
        return list(self._followers.get(run_id, ()))

    def add(self, run: Run) -> None:
        for index, key in self._places(run):
            insort(index.setdefault(key, []), run, key=_order)

    def remove(self, run: Run) -> None:
        for index, key in self._places(run):
            del index[key][bisect_left(index[key], _order(run), key=_order)]
            if not index[key]:
                del index[key]

    def _places(self, run: Run) -> list[tuple[dict[str, list[Run]], str]]:
        if run.sweep_id:
            return [(self._held if run.is_held else self._under_way, run.sweep_id)]
        return [(self._followers, run_id) for run_id in run.awaits]


def _order(run: Run) -> tuple[object, ...]:
    return (run.submitted_at, run.id)
