"""One fleet as one request sees it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from moorage.model.fleet import Instance
from moorage.placement.fit import Fits, Misfits, filtered_out, fit
from moorage.placement.inventory import Condition, Horizon, Host, Pool, Standing
from moorage.placement.match import match
from moorage.placement.request import Request
from moorage.spec.resources import Resources

Rank = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Pick:
    """The blocks of one instance that go to one job."""

    instance: Instance
    blocks: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """Interchangeable hosts, and how they suit each kind of job in the request."""

    standing: Standing
    nums: Sequence[int]
    outcomes: tuple[Fits | Misfits, ...]
    """Empty while the hosts' hardware is unknown."""

    @property
    def fits(self) -> Fits | None:
        return next((outcome for outcome in self.outcomes if isinstance(outcome, Fits)), None)

    def holds(self, kind: int, horizon: Horizon) -> bool:
        condition = self.standing.condition
        if not self.outcomes:
            # It may turn out to fit, and a run must not fail while we find out.
            return condition is Condition.STARTING and horizon is not Horizon.NOW
        outcome = self.outcomes[kind]
        return (
            isinstance(outcome, Fits)
            and (condition is Condition.READY or horizon is Horizon.EMPTY)
            and outcome.within(self.standing.available[horizon])
        )

    def rank(self, horizon: Horizon) -> Rank:
        """Lower is better: cheap, then full, then small, which keeps big hosts for big runs."""
        shape = self.standing.shape
        if shape is None:
            return (float("inf"),)
        free = self.standing.available[min(horizon, Horizon.SOON)]
        emptiness = sum(free) / len(shape.blocks)
        if horizon is Horizon.EMPTY:
            # A run that has to wait does best to wait for the hosts that are nearest to free.
            return (self.standing.condition is not Condition.READY, -emptiness)
        gpus = sum(len(kind.gpus) * count for kind, count in zip(shape.kinds, free, strict=True))
        cpus = sum(kind.cpus * count for kind, count in zip(shape.kinds, free, strict=True))
        return (self.standing.listing.price_microdollars, emptiness, gpus, cpus)


class Survey:
    def __init__(self, pool: Pool, request: Request) -> None:
        self.pool = pool
        self.kinds: list[Resources] = list(Counter(request.jobs))
        self._jobs = [self.kinds.index(job) for job in request.jobs]
        self.groups = [
            Group(standing, nums, self._outcomes(standing, request))
            for standing, nums in sorted(pool.groups.items(), key=lambda item: item[1][0])
            if standing.condition is not Condition.LEAVING
        ]

    def assign(self, horizon: Horizon) -> list[Group | None]:
        """For each job, the group that its host comes from, if there is a host for it."""
        kinds = range(len(self.kinds))
        usable = [g for g in self.groups if any(g.holds(kind, horizon) for kind in kinds)]
        usable.sort(key=lambda group: group.rank(horizon))
        suitable = {kind: [g for g in usable if g.holds(kind, horizon)] for kind in kinds}
        return match(self._jobs, suitable, {group: len(group.nums) for group in usable})

    def picks(self, assigned: Sequence[Group | None], horizon: Horizon) -> tuple[Pick, ...]:
        """Name the hosts and the blocks, as far as they are available by `horizon`."""
        unused = {group: iter(group.nums) for group in assigned if group}
        picks = []
        for kind, group in zip(self._jobs, assigned, strict=True):
            if group is not None:
                host = self.pool.hosts[next(unused[group])]
                outcome = group.outcomes[kind] if group.outcomes else Fits(())
                assert isinstance(outcome, Fits)
                picks.append(Pick(host.instance, claimed_blocks(host, outcome, horizon)))
        return tuple(picks)

    def hosts(self, group: Group) -> Iterator[Host]:
        return (self.pool.hosts[num] for num in group.nums)

    def _outcomes(self, standing: Standing, request: Request) -> tuple[Fits | Misfits, ...]:
        if misfits := filtered_out(standing.listing, request.filters):
            return (misfits,) * len(self.kinds)
        if standing.shape is None:
            return ()
        return tuple(fit(standing.shape, kind, whole=request.is_gang) for kind in self.kinds)


def claimed_blocks(host: Host, fits: Fits, horizon: Horizon) -> tuple[int, ...]:
    shape = host.instance.shape
    blocks: list[int] = []
    for claim in fits.claims:
        assert shape is not None
        ranges = (shape.kinds[kind].numbers for kind in claim.kinds)
        available = (block for numbers in ranges for block in host.available(numbers, horizon))
        blocks += islice(available, claim.count)
    return tuple(blocks)
