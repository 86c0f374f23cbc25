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


def charges(
    instances: Iterable[Instance], attempts: Iterable[Attempt], since: datetime, now: datetime
) -> Iterator[Charge]:
    """They add up to each instance's price, from its launch until the cloud confirmed its end."""
    billed = {
        each.id: (each, max(each.rental.launched_at, since), each.finished_at or now)
        for each in instances
        if each.rental and each.rental.launched_at
    }
    used: Counter[str] = Counter()
    for attempt in attempts:
        if (seat := attempt.seat) and seat.instance_id in billed:
            instance, start, end = billed[seat.instance_id]
            held = (max(seat.taken_at, start), min(attempt.finished_at or now, end))
            amount = round(_over(*held, seat.price_microdollars))
            used[instance.id] += amount
            yield Charge(instance.fleet_id, attempt.run_id, amount)
    for instance, start, end in billed.values():
        whole = _over(start, end, instance.listing.price_microdollars)
        yield Charge(instance.fleet_id, None, max(whole - used[instance.id], 0))


def cost_of(attempts: Iterable[Attempt], now: datetime) -> float:
    """In microdollars, for as long as they held their blocks."""
    return sum(
        _over(each.seat.taken_at, each.finished_at or now, each.seat.price_microdollars)
        for each in attempts
        if each.seat and not each.seat.refusing_place
    )


def _over(start: datetime, end: datetime, price_per_hour: int) -> float:
    return max((end - start).total_seconds(), 0) * price_per_hour / 3600
