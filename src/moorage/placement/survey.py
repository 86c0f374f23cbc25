"""One fleet as one request sees it."""

from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

from moorage.model.fleet import Fleet, Instance, Listing
from moorage.model.shape import Shape
from moorage.placement.fit import (
    NOT_SELECTED,
    Fits,
    Misfits,
    Room,
    Runtime,
    filtered_out,
    fit,
    out_of_reach,
)
from moorage.placement.inventory import Condition, Horizon, Host, Pool, Standing
from moorage.placement.match import match
from moorage.placement.request import Need, Request

Rank = tuple[float, ...]

# These are read for every group of hosts, and plain names are faster than an enum's members.
_NOW, _SOON, _EMPTY, _NEVER = range(len(Horizon) + 1)
_READY, _LEAVING = Condition.READY, Condition.LEAVING
_USABLE_BY = {Condition.READY: _NOW, Condition.BOOTING: _NOW, Condition.STARTING: _SOON}


@dataclass(frozen=True, slots=True)
class Pick:
    """The blocks of one instance that go to one job."""

    instance: Instance
    blocks: tuple[int, ...]
    port: int | None = None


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
        return _USABLE_BY.get(self.standing.condition) == _NOW and self.refusal is None

    @property
    def comes_free(self) -> bool:
        """By itself, as its jobs end. So does a host that a new server has yet to reach."""
        standing = self.standing
        return standing.condition in _USABLE_BY and bool(standing.shape) and self.refusal is None

    def fits_of(self, kind: int) -> Fits:
        """For a kind of job that has a horizon here."""
        outcome = self.suitability.outcomes[kind] if self.suitability.outcomes else Fits(())
        assert isinstance(outcome, Fits)
        return outcome

    def rank(self, horizon: int) -> Rank:
        """Lower is better: cheap, then full, then small, which keeps big hosts for big runs."""
        standing = self.standing
        if horizon < _EMPTY:
            price = standing.listing.price_microdollars
            return (
                price,
                standing.condition is not _READY,
                self.suitability.wastes_gpus,
                *standing.spare[horizon],
            )
        # A run that has to wait does best to wait for the hosts that are nearest to free.
        return (not self.comes_free, -standing.spare[_SOON][0])


class Spot(NamedTuple):
    """The host that a job would have."""

    group: Group
    num: int


class Survey:
    def __init__(self, pool: Pool, request: Request, *, with_pods: bool = False) -> None:
        """A cluster's instances end with their jobs, so only a listing is `with_pods`."""
        self.pool = pool
        self.request = request
        self._never = (_NEVER,) * len(request.kinds)
        self._assigned: dict[Horizon, list[Spot | None]] = {}
        self._runtimes = [runtime_in(pool.fleet, kind) for kind in request.kinds]
        self.ports = [request.port if each is Runtime.PROCESS else None for each in self._runtimes]
        """What each kind of job would hold."""
        self.groups: list[Group] = []
        for make, alike in pool.groups.items():
            if make[0].is_cluster and not with_pods:
                continue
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

    def assign(self, horizon: Horizon) -> list[Spot | None]:
        """For each job, its host, if there is one for it."""
        if horizon not in self._assigned:
            by = int(horizon)
            usable = [group for group in self.groups if min(group.soonest) <= by]
            usable.sort(key=lambda group: group.rank(by))
            kinds = range(len(self.request.kinds))
            suitable = {kind: [g for g in usable if g.soonest[kind] <= by] for kind in kinds}
            spots = self._one_each(suitable, usable)
            if self.request.are_replicas:
                # Packing is greedy, and can miss what matching finds.
                spots = min(self._packed(suitable, by), spots, key=lambda way: way.count(None))
            self._assigned[horizon] = spots
        return self._assigned[horizon]

    def picks(self, assigned: Sequence[Spot | None], horizon: Horizon) -> tuple[Pick, ...]:
        """Name the blocks, as far as they are available by `horizon`."""
        picks: dict[int, Pick] = {}
        taken: dict[int, set[int]] = {}
        for job in self.hardest_first:
            if spot := assigned[job]:
                host, kind = self.pool.hosts[spot.num], self.request.jobs[job]
                others = taken.setdefault(spot.num, set())
                blocks = claimed_blocks(host, spot.group.fits_of(kind), horizon, others)
                others.update(blocks)
                picks[job] = Pick(host.instance, blocks, self.ports[kind])
        return tuple(picks[job] for job in sorted(picks))

    def _one_each(
        self, suitable: Mapping[int, Sequence[Group]], usable: Sequence[Group]
    ) -> list[Spot | None]:
        groups = match(self.request.jobs, suitable, {group: len(group.nums) for group in usable})
        unused = {group: iter(group.nums) for group in groups if group}
        return [Spot(group, next(unused[group])) if group else None for group in groups]

    def _packed(self, suitable: Mapping[int, Sequence[Group]], horizon: int) -> list[Spot | None]:
        """Fill each host before the next, which keeps whole ones for large runs."""
        jobs = self.request.jobs
        spots: list[Spot | None] = [None] * len(jobs)
        rooms: dict[int, Room] = {}
        for kind, alike in groupby(self.hardest_first, key=jobs.__getitem__):
            waiting = deque(alike)
            for spot in (Spot(group, num) for group in suitable[kind] for num in group.nums):
                room = rooms.setdefault(spot.num, Room(spot.group.standing.available[horizon]))
                while waiting and room.take(spot.group.fits_of(kind), self.ports[kind]):
                    spots[waiting.popleft()] = spot
                if not waiting:
                    break
        return spots

    @cached_property
    def hardest_first(self) -> list[int]:
        """Job numbers: those that suit the fewest hosts, and among them the largest."""
        jobs, kinds = self.request.jobs, self.request.kinds
        if len(kinds) == 1:
            return list(range(len(jobs)))

        def ease(kind: int) -> tuple[int, ...]:
            suiting = [group for group in self.groups if group.soonest[kind] < _NEVER]
            sizes = (sum(claim.count for claim in g.fits_of(kind).claims) for g in suiting)
            return (sum(len(group.nums) for group in suiting), -max(sizes, default=0), kind)

        eases = [ease(kind) for kind in range(len(kinds))]
        return sorted(range(len(jobs)), key=lambda job: eases[jobs[job]])

    def coming_free(self, kind: int) -> Iterator[Group]:
        """Those that will have room for such a job once the jobs that they have are gone."""
        for group in self.groups:
            is_barred = any(held == self.ports[kind] for held, _ in group.standing.ports)
            if group.comes_free and group.soonest[kind] <= _EMPTY and not is_barred:
                yield group

    def hosts(self, group: Group) -> Iterator[Host]:
        return (self.pool.hosts[num] for num in group.nums)

    def _suitability(self, listing: Listing, shape: Shape | None) -> Suitability:
        request = self.request
        far = out_of_reach(listing, request.volume_site)
        excluded = [far or filtered_out(listing, kind.filters) for kind in request.kinds]
        if shape is None:
            return Suitability(tuple(filter(None, excluded)) if all(excluded) else ())
        outcomes = tuple(
            misfits or fit(shape, kind.resources, runtime, whole=request.is_gang)
            for kind, runtime, misfits in zip(request.kinds, self._runtimes, excluded, strict=True)
        )
        has_gpus = not shape.per_device and bool(shape.kinds[0].gpus)
        wants_gpus = any(kind.resources.wants_gpus for kind in request.kinds)
        return Suitability(outcomes, has_gpus and not wants_gpus)

    def _soonest(self, standing: Standing, suitability: Suitability) -> Sequence[int]:
        start = _USABLE_BY.get(standing.condition, _EMPTY)
        if suitability.fits:
            soonest = [
                outcome.soonest(standing.available, start) if isinstance(outcome, Fits) else _NEVER
                for outcome in suitability.outcomes
            ]
            for held, free_by in standing.ports:
                pairs = zip(soonest, self.ports, strict=True)
                soonest = [max(by, free_by) if port == held else by for by, port in pairs]
            return soonest
        # A host that is being set up may turn out to fit, and a run must not fail meanwhile.
        is_hopeful = start == _SOON and not suitability.outcomes
        return (_SOON,) * len(self._never) if is_hopeful else self._never

    def _single_out(self, group: Group) -> Iterator[Group]:
        refusals = {each.place: each.message for each in self.request.refusals}
        plain, unselected = [], []
        for host in self.hosts(group):
            instance = host.instance
            if not self.request.selects(instance, self.pool.fleet):
                unselected.append(instance.num)
            elif instance.name in refusals:
                later = [max(horizon, _EMPTY) for horizon in group.soonest]
                yield replace(
                    group, nums=[instance.num], soonest=later, refusal=refusals[instance.name]
                )
            elif is_doomed(instance, refusals):
                later = [max(horizon, _SOON) for horizon in group.soonest]
                yield replace(group, nums=[instance.num], soonest=later)
            else:
                plain.append(instance.num)
        if plain:
            yield replace(group, nums=plain)
        if unselected:
            ruled_out = Suitability((NOT_SELECTED,) * len(self._never))
            yield Group(group.standing, unselected, ruled_out, self._never)


def is_doomed(instance: Instance, refusals: Container[str]) -> bool:
    """Its launch is still out, to a place that has just refused another. We'll soon know."""
    is_out = instance.rental is not None and instance.rental.machine_id is None
    return is_out and any(place in refusals for place in instance.listing.places)


def runtime_in(fleet: Fleet, need: Need) -> Runtime:
    if fleet.runs_processes:
        return Runtime.OWN_IMAGE_AMONG_PROCESSES if need.has_image else Runtime.PROCESS
    return Runtime.OWN_IMAGE if need.has_image else Runtime.DEFAULT_IMAGE


def claimed_blocks(
    host: Host, fits: Fits, horizon: Horizon, taken: Container[int] = ()
) -> tuple[int, ...]:
    shape = host.instance.shape
    blocks: list[int] = []
    for claim in fits.claims:
        assert shape is not None
        ranges = (shape.kinds[kind].numbers for kind in claim.kinds)
        available = (block for numbers in ranges for block in host.available(numbers, horizon))
        blocks += islice((block for block in available if block not in taken), claim.count)
    return tuple(blocks)
