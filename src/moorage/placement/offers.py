"""What a job could run on, for listing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from moorage.model.fleet import Instance
from moorage.model.shape import Share
from moorage.placement.fit import Fits
from moorage.placement.inventory import Condition, Horizon, Host, Pool
from moorage.placement.request import Request
from moorage.placement.survey import Group, Survey, claimed_blocks


@dataclass(frozen=True, slots=True)
class View:
    """How offers are listed. None of this reaches a decision."""

    limit: int = 50
    dearest_first: bool = False
    whole: bool = False
    """Each machine's full size, not the part that the job would take."""
    unallocated: bool = False
    """With `whole`, less what jobs hold."""
    for_listing: bool = False
    """No job is being planned, so a machine that is given out by the core shows whole."""
    all_busy: bool = False


@dataclass(frozen=True, slots=True)
class Offer:
    instance: Instance
    share: Share
    availability: str


@dataclass(frozen=True, slots=True)
class Offers:
    first: tuple[Offer, ...]
    total: int
    max_price_microdollars: int | None


def list_offers(pools: Iterable[Pool], request: Request, view: View) -> tuple[Offers, ...]:
    """For each job, the instances that suit it: usable ones first, as `place` ranks them."""
    surveys = [Survey(pool, request) for pool in pools]
    offers = [_offers(surveys, kind, view) for kind in range(len(request.kinds))]
    return tuple(offers[kind] for kind in request.jobs)


def _offers(surveys: Iterable[Survey], kind: int, view: View) -> Offers:
    found: list[tuple[Survey, Group, Fits, str]] = []
    for survey in surveys:
        for group in survey.groups:
            outcomes = group.suitability.outcomes
            if outcomes and isinstance(fits := outcomes[kind], Fits):
                found.append((survey, group, fits, _availability(group, kind, view)))

    def order(entry: tuple[Survey, Group, Fits, str]) -> tuple[float, ...]:
        _, group, _, availability = entry
        price, *rest = group.rank(Horizon.NOW)
        return (availability != "idle", -price if view.dearest_first else price, *rest)

    def offers() -> Iterator[Offer]:
        for survey, group, fits, availability in sorted(found, key=order):
            for host in survey.hosts(group):
                yield Offer(host.instance, _share(host, fits, view), availability)

    prices = [group.standing.listing.price_microdollars for _, group, _, _ in found]
    total = sum(len(group.nums) for _, group, _, _ in found)
    return Offers(tuple(islice(offers(), view.limit)), total, max(prices, default=None))


def _availability(group: Group, kind: int, view: View) -> str:
    if group.standing.condition is not Condition.READY:
        return "not_available"
    return "idle" if group.soonest[kind] == Horizon.NOW and not view.all_busy else "busy"


def _share(host: Host, fits: Fits, view: View) -> Share:
    shape = host.instance.shape
    assert shape is not None
    if view.whole or (view.for_listing and shape.per_device):
        horizon = Horizon.NOW if view.unallocated else Horizon.EMPTY
        return shape.share(host.available(shape.blocks, horizon))
    blocks = claimed_blocks(host, fits, Horizon.NOW)
    if len(blocks) < sum(claim.count for claim in fits.claims):
        blocks = claimed_blocks(host, fits, Horizon.EMPTY)
    return shape.share(blocks)
