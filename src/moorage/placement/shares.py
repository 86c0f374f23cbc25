"""Fair share and quotas: what each user has had of a fleet, and may have."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cache

from moorage.model.fleet import Fleet
from moorage.model.usage import Usage
from moorage.placement.fit import Fits
from moorage.placement.inventory import Horizon, Inventory, Pool
from moorage.placement.outcomes import Placed
from moorage.placement.place import candidates
from moorage.placement.queue import Line
from moorage.placement.request import Excess, Request
from moorage.placement.survey import Group, Survey


def usage_in(inventory: Inventory, pool: Pool, user_id: str, now: datetime) -> Usage:
    fleet = pool.fleet
    stored = inventory.usage.get((fleet.id, user_id)) or Usage(fleet.id, user_id, now)
    gpus = pool.gpus_held[user_id] - pool.gpus_pending[user_id]
    return stored.as_of(now, gpus_held=gpus, half_life_seconds=fleet.rules.half_life)


class Shares:
    """As of one moment."""

    def __init__(self, inventory: Inventory, now: datetime) -> None:
        self._inventory = inventory
        self._now = now
        self._awaited: Counter[tuple[str, str]] = Counter()
        """GPUs by fleet and user, of runs that keep room."""
        self._queues_of = cache(self._find_queues)
        self._quotas_of = cache(self._find_quotas)

    def usage(self, line: Line) -> int:
        """Its user's, in the fleets with a queue that could hold its runs."""
        pools = self._queues_of(line.request)
        return sum(usage_in(self._inventory, p, line.user_id, self._now).gpu_millis for p in pools)

    def excesses(self, line: Line) -> Iterator[Excess]:
        """For each fleet in which the least that such a run takes is too much."""
        for fleet, gpus in self._quotas_of(line.request):
            if excess := self._excess(fleet, line.user_id, gpus, least=gpus):
                yield excess

    def excess_of(self, placed: Placed, user_id: str) -> Excess | None:
        """A block may hold more GPUs than were asked for."""
        if placed.fleet.rules.max_gpus_per_user is None:
            return None
        return self._excess(placed.fleet, user_id, sum(placed.gpus), least=0)

    def keep_for(self, line: Line, fleet: Fleet) -> None:
        """A run that keeps room keeps its part of the quota too."""
        for each, gpus in self._quotas_of(line.request):
            if each.id == fleet.id:
                self._awaited[fleet.id, line.user_id] += gpus

    def _excess(self, fleet: Fleet, user_id: str, gpus: int, *, least: int) -> Excess | None:
        most = fleet.rules.max_gpus_per_user
        assert most is not None
        held = self._inventory.pool(fleet.id).gpus_held[user_id]
        awaited = self._awaited[fleet.id, user_id]
        if gpus and held + awaited + gpus > most:
            return Excess(fleet.id, gpus, held, awaited, most, is_for_good=least > most)
        return None

    def _open_queues(self, request: Request) -> list[Pool]:
        pools = candidates(self._inventory, request)
        return [pool for pool, bar in pools if bar is None and pool.fleet.has_queue]

    def _find_queues(self, request: Request) -> list[Pool]:
        pools = self._open_queues(request)
        if len(pools) < 2:
            return pools
        return [p for p in pools if p.fleet.is_elastic or _could_hold(Survey(p, request))]

    def _find_quotas(self, request: Request) -> list[tuple[Fleet, int]]:
        pools = (
            p for p in self._open_queues(request) if p.fleet.rules.max_gpus_per_user is not None
        )
        surveys = (Survey(pool, request) for pool in pools)
        return [
            (survey.pool.fleet, _least_gpus(survey))
            for survey in surveys
            if survey.pool.fleet.is_elastic or _could_hold(survey)
        ]


def _could_hold(survey: Survey) -> bool:
    return all(survey.assign(Horizon.EMPTY))


def _least_gpus(survey: Survey) -> int:
    def least(kind: int) -> int:
        if survey.pool.fleet.is_elastic:
            return survey.request.kinds[kind].least_gpus
        suiting = (group for group in survey.groups if group.soonest[kind] <= Horizon.EMPTY)
        return min(_gpus_in(group, group.fits_of(kind)) for group in suiting)

    by_kind = [least(kind) for kind in range(len(survey.request.kinds))]
    return sum(by_kind[kind] for kind in survey.request.jobs)


def _gpus_in(group: Group, fits: Fits) -> int:
    shape = group.standing.shape
    kinds = shape.kinds if shape else ()
    return sum(claim.count * len(kinds[claim.kinds[0]].gpus) for claim in fits.claims)
