"""One fleet as one request sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from moorage.model.fleet import Fleet, Instance, Listing
from moorage.model.shape import Shape
from moorage.placement.fit import Fits, Misfits, Mismatch, Runtime, filtered_out, fit
from moorage.placement.inventory import Condition, Horizon, Host, Pool, Standing
from moorage.placement.match import match
from moorage.placement.request import Request

Rank = tuple[float, ...]

NOT_SELECTED = Misfits((Mismatch("instances", "", ""),))

# These are read for every group of hosts, and plain names are faster than an enum's members.
_NOW, _SOON, _EMPTY, _NEVER = range(len(Horizon) + 1)
_READY, _LEAVING = Condition.READY, Condition.LEAVING
_USABLE_BY = {Condition.READY: _NOW, Condition.STARTING: _SOON}


@dataclass(frozen=True, slots=True)
class Pick:
    """The blocks of one instance that go to one job."""

    instance: Instance
    blocks: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Suitability:
    """How one make of host suits each kind of job in the request."""

    outcomes: tuple[Fits | Misfits, ...]
    """Empty while its hardware is unknown."""
    wastes_gpus: bool = False
    """Its blocks come with GPUs that no job of the request needs."""

    @cached_property
    def fits(self) -> Fits | None:
        return next((outcome for outcome in self.outcomes if isinstance(outcome, Fits)), None)

    @cached_property
    def is_ruled_out(self) -> bool:
        return bool(self.outcomes) and self.fits is None


@dataclass(slots=True, eq=False)
class Group:
    """Interchangeable hosts."""

    standing: Standing
    nums: Sequence[int]
    suitability: Suitability
    soonest: Sequence[int]
    """For each kind of job, the first horizon by which such a host has room, if any is."""
    refusal: str | None = None
    """Why its one host could not start the run."""

    @property
    def is_in_service(self) -> bool:
        """Its blocks come free by themselves, as its jobs end."""
        return self.standing.condition is _READY and self.refusal is None

    def rank(self, horizon: int) -> Rank:
        """Lower is better: cheap, then full, then small, which keeps big hosts for big runs."""
        standing = self.standing
        if horizon < _EMPTY:
            price = standing.listing.price_microdollars
            return (price, self.suitability.wastes_gpus, *standing.spare[horizon])
        # A run that has to wait does best to wait for the hosts that are nearest to free.
        return (not self.is_in_service, -standing.spare[_SOON][0])


class Survey:
    def __init__(self, pool: Pool, request: Request) -> None:
        self.pool = pool
        self._request = request
        self._never = (_NEVER,) * len(request.kinds)
        self._assigned: dict[Horizon, list[Group | None]] = {}
        self.groups: list[Group] = []
        for make, alike in pool.groups.items():
            suitability = self._suitability(*make)
            self.groups += [
                Group(standing, nums, suitability, self._soonest(standing, suitability))
                for standing, nums in alike.items()
                if standing.condition is not _LEAVING
            ]
        if request.instances or request.refusals:
            self.groups = [part for group in self.groups for part in self._single_out(group)]
        # The index's own order depends on its history, and a decision must not.
        self.groups.sort(key=lambda group: group.nums[0])

    def assign(self, horizon: Horizon) -> list[Group | None]:
        """For each job, the group that its host comes from, if there is a host for it."""
        if horizon not in self._assigned:
            by = int(horizon)
            usable = [group for group in self.groups if min(group.soonest) <= by]
            usable.sort(key=lambda group: group.rank(by))
            kinds = range(len(self._request.kinds))
            suitable = {kind: [g for g in usable if g.soonest[kind] <= by] for kind in kinds}
            sizes = {group: len(group.nums) for group in usable}
            self._assigned[horizon] = match(self._request.jobs, suitable, sizes)
        return self._assigned[horizon]

    def picks(self, assigned: Sequence[Group | None], horizon: Horizon) -> tuple[Pick, ...]:
        """Name the hosts and the blocks, as far as they are available by `horizon`."""
        unused = {group: iter(group.nums) for group in assigned if group}
        picks = []
        for kind, group in zip(self._request.jobs, assigned, strict=True):
            if group is not None:
                host, outcomes = self.pool.hosts[next(unused[group])], group.suitability.outcomes
                outcome = outcomes[kind] if outcomes else Fits(())
                assert isinstance(outcome, Fits)
                picks.append(Pick(host.instance, claimed_blocks(host, outcome, horizon)))
        return tuple(picks)

    def hosts(self, group: Group) -> Iterator[Host]:
        return (self.pool.hosts[num] for num in group.nums)

    def _suitability(self, listing: Listing, shape: Shape | None) -> Suitability:
        request = self._request
        if misfits := filtered_out(listing, request.filters):
            return Suitability((misfits,) * len(request.kinds))
        if shape is None:
            return Suitability(())
        runtime = runtime_in(self.pool.fleet, request)
        outcomes = tuple(fit(shape, kind, runtime, whole=request.is_gang) for kind in request.kinds)
        has_gpus = not shape.per_device and bool(shape.kinds[0].gpus)
        return Suitability(outcomes, has_gpus and not any(k.wants_gpus for k in request.kinds))

    def _soonest(self, standing: Standing, suitability: Suitability) -> Sequence[int]:
        start = _USABLE_BY.get(standing.condition, _EMPTY)
        if suitability.fits:
            return [
                outcome.soonest(standing.available, start) if isinstance(outcome, Fits) else _NEVER
                for outcome in suitability.outcomes
            ]
        # A host that is being set up may turn out to fit, and a run must not fail meanwhile.
        is_hopeful = start == _SOON and not suitability.outcomes
        return (_SOON,) * len(self._never) if is_hopeful else self._never

    def _single_out(self, group: Group) -> Iterator[Group]:
        refusals = {each.place: each.message for each in self._request.refusals}
        plain, unselected = [], []
        for host in self.hosts(group):
            instance = host.instance
            if not self._request.selects(instance, self.pool.fleet):
                unselected.append(instance.num)
            elif instance.name in refusals:
                later = [max(horizon, _EMPTY) for horizon in group.soonest]
                yield replace(
                    group, nums=[instance.num], soonest=later, refusal=refusals[instance.name]
                )
            else:
                plain.append(instance.num)
        if plain:
            yield replace(group, nums=plain)
        if unselected:
            ruled_out = Suitability((NOT_SELECTED,) * len(self._never))
            yield Group(group.standing, unselected, ruled_out, self._never)


def runtime_in(fleet: Fleet, request: Request) -> Runtime:
    if fleet.runs_processes:
        return Runtime.OWN_IMAGE_AMONG_PROCESSES if request.has_image else Runtime.PROCESS
    return Runtime.OWN_IMAGE if request.has_image else Runtime.DEFAULT_IMAGE


def claimed_blocks(host: Host, fits: Fits, horizon: Horizon) -> tuple[int, ...]:
    shape = host.instance.shape
    blocks: list[int] = []
    for claim in fits.claims:
        assert shape is not None
        ranges = (shape.kinds[kind].numbers for kind in claim.kinds)
        available = (block for numbers in ranges for block in host.available(numbers, horizon))
        blocks += islice(available, claim.count)
    return tuple(blocks)
