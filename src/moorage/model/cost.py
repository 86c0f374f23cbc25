"""What rented instances have cost, and who had them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from moorage.model.attempt import Attempt
from moorage.model.fleet import Instance


@dataclass(frozen=True, slots=True)
class Charge:
    fleet_id: str
    run_id: str | None
    """None for the time, and the blocks, that no job held."""
    microdollars: float


@dataclass(frozen=True, slots=True)
class Tenure:
    """A time for which an instance was billed, or a job held blocks of it."""

    instance: Instance
    run_id: str | None
    """None for the whole instance, its jobs' blocks included."""
    start: datetime
    end: datetime
    price_microdollars: int


def tenures(
    instances: Iterable[Instance], attempts: Iterable[Attempt], since: datetime, now: datetime
) -> Iterator[Tenure]:
    """The jobs' first. An instance's is from its launch until the cloud confirmed its end."""
    billed = {}
    for each in instances:
        if each.rental and each.rental.launched_at:
            times = (max(each.rental.launched_at, since), each.finished_at or now)
            billed[each.id] = Tenure(each, None, *times, each.listing.price_microdollars)
    for attempt in attempts:
        if (seat := attempt.seat) and (whole := billed.get(seat.instance_id)):
            times = (max(seat.taken_at, whole.start), min(attempt.finished_at or now, whole.end))
            yield Tenure(whole.instance, attempt.run_id, *times, seat.price_microdollars)
    yield from billed.values()


def charges(
    instances: Iterable[Instance], attempts: Iterable[Attempt], since: datetime, now: datetime
) -> Iterator[Charge]:
    """They add up to what each instance was billed."""
    used: Counter[str] = Counter()
    for each in tenures(instances, attempts, since, now):
        instance, amount = each.instance, _over(each.start, each.end, each.price_microdollars)
        if each.run_id:
            used[instance.id] += round(amount)
            yield Charge(instance.fleet_id, each.run_id, round(amount))
        else:
            yield Charge(instance.fleet_id, None, max(amount - used[instance.id], 0))


def cost_of(attempts: Iterable[Attempt], now: datetime) -> float:
    """In microdollars, for as long as they held their blocks."""
    return sum(
        _over(each.seat.taken_at, each.finished_at or now, each.seat.price_microdollars)
        for each in attempts
        if each.seat and not each.seat.refusing_place
    )


def _over(start: datetime, end: datetime, price_per_hour: int) -> float:
    return max((end - start).total_seconds(), 0) * price_per_hour / 3600
