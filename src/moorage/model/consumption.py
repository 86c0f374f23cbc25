"""Who used how much, period by period."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from moorage.model.attempt import Seat
from moorage.model.cost import Tenure

_THE_PROJECT = ""
"""The holder of whole instances. No user has this name."""


@dataclass(frozen=True, slots=True)
class Holding:
    holder: str
    start: datetime
    end: datetime
    rate: float
    """What an hour of it counts for."""


@dataclass(frozen=True, slots=True)
class Consumption:
    """By user, then by period."""

    gpu_hours: Mapping[str, Sequence[float]]
    microdollars: Mapping[str, Sequence[float]]
    idle_microdollars: Sequence[float]


def gpu_holding(
    user: str, seat: Seat, started_at: datetime | None, end: datetime
) -> Holding | None:
    """On a cluster a job has its seat while it still waits, so there it counts from its start."""
    start = started_at if seat.demand else seat.taken_at
    if start is None or seat.refusing_place or not seat.gpu_count:
        return None
    return Holding(user, start, end, seat.gpu_count)


def consumption(
    gpus: Iterable[Holding],
    rented: Iterable[Tenure],
    user_of_run: Mapping[str, str],
    times: Sequence[datetime],
) -> Consumption:
    """Between each of the ascending `times` and the next."""

    def as_holding(each: Tenure) -> Holding:
        payer = user_of_run[each.run_id] if each.run_id else _THE_PROJECT
        return Holding(payer, each.start, each.end, each.price_microdollars)

    paid = _by_period(map(as_holding, rented), times)
    billed = paid.pop(_THE_PROJECT, [0.0] * (len(times) - 1))
    idle = [max(whole - sum(used), 0) for whole, *used in zip(billed, *paid.values(), strict=True)]
    return Consumption(_by_period(gpus, times), paid, idle)


def _by_period(holdings: Iterable[Holding], times: Sequence[datetime]) -> dict[str, list[float]]:
    periods = len(times) - 1
    sums: dict[str, list[float]] = defaultdict(lambda: [0.0] * periods)
    for each in holdings:
        first = max(bisect_right(times, each.start) - 1, 0)
        for period in range(first, min(bisect_left(times, each.end), periods)):
            overlap = min(each.end, times[period + 1]) - max(each.start, times[period])
            sums[each.holder][period] += max(overlap.total_seconds(), 0) * each.rate / 3600
    return dict(sums)
