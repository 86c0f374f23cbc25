"""What an elastic fleet's own jobs hold: places under its `nodes.max`, and room on nodes."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from moorage.placement.berths import Chart
from moorage.placement.inventory import ENDLESS, UNKNOWN, Berth, Inventory, Pool
from moorage.placement.outcomes import Want
from moorage.placement.queue import Ticket
from moorage.placement.survey import Pick
from moorage.placement.timetable import Slot


class _Tenant(NamedTuple):
    """A job, a booking, or room that is kept."""

    gone_by: float
    run_name: str | None
    num: int | None
    """Of its instance. Negative for one that is yet to be."""
    berth: Berth | None = None

    @property
    def site(self) -> str:
        return self.berth.node if self.berth else str(self.num)


class Occupancy:
    def __init__(self, inventory: Inventory, pool: Pool, now: float) -> None:
        self._pool = pool
        self._time = now
        self._last_run: str | None = None
        self._most = math.inf if pool.ceiling is None else pool.ceiling
        clusters = inventory.backends_of(pool.fleet.project_id).clusters
        self._charts = {region: Chart(inventory, pool, each) for region, each in clusters.items()}
        self._new_nums = itertools.count(-1, -1)

        tenants = [_Tenant(ENDLESS, None, next(self._new_nums)) for _ in range(pool.ordered)]
        tenants += (_Tenant(ENDLESS, None, None, berth) for berth in pool.kept)
        for num, host in pool.hosts.items():
            tenants += (_Tenant(job.gone_by, job.run_name, num, job.berth) for job in host.jobs)
            tenants += [_Tenant(ENDLESS, None, num)] * bool(host.promised)
        self._crowds = Counter(each.site for each in tenants)
        self._gpus: Counter[str] = Counter()
        for berth in filter(None, (each.berth for each in tenants)):
            self._gpus[berth.node] += berth.amounts.gpus
        self._counts = Counter(each.num for each in tenants if each.num is not None)
        self._vacant = sorted(num for num in pool.hosts if num not in self._counts)
        """Instances, as they came free."""
        self._by_run: dict[str | None, list[_Tenant]] = defaultdict(list)
        self._leaving: list[tuple[float, int, int, str, int, _Tenant]] = []
        self._serials = itertools.count()
        for tenant in tenants:
            self._by_run[tenant.run_name].append(tenant)
            self._expect(tenant)

    def has_room(self, want: Want) -> bool:
        has_places = len(self._counts) + want.places <= self._most
        return has_places and (want.cluster is None or bool(self._berths(want)))

    def evict(self, run_name: str) -> None:
        self._move(self._by_run[run_name], -1)

    def restore(self, run_name: str) -> None:
        self._move(self._by_run[run_name], 1)

    def crowd_around(self, run_name: str) -> int:
        """How many jobs share a node or an instance with one of its own, at the least."""
        return min(self._crowds[tenant.site] for tenant in self._by_run[run_name])

    def let_the_stopping_go(self) -> None:
        while self._leaving and not self._leaving[0][0]:
            self._next_leaves()

    def book(self, ticket: Ticket, want: Want) -> Slot | None:
        """The soonest that the run has all that it needs, and not before those booked earlier."""
        while not self.has_room(want):
            if not self._leaving:
                return None
            self._next_leaves()
        slot = self._slot(want)
        if not want.is_enough:
            slot = replace(slot, free_at=max(slot.free_at, UNKNOWN), last_run=None)
        until = max(ticket.holder(slot.free_at).gone_by, slot.free_at)
        blamed = ticket.run_name if slot.is_known else slot.last_run
        nums = itertools.islice(self._new_nums, want.places)
        booked = [_Tenant(until, blamed, *e) for e in itertools.zip_longest(nums, slot.berths)]
        self._move(booked, 1)
        for tenant in booked:
            self._expect(tenant)
        return slot

    def _slot(self, want: Want) -> Slot:
        pool = self._pool
        places = int(min(want.places, max(self._most - len(pool.hosts) - pool.ordered, 0)))
        hosts = (pool.hosts[num] for num in self._vacant[: want.places - places])
        picks = tuple(Pick(h.instance, tuple(range(len(h.free_at) or 1))) for h in hosts)
        return Slot(picks, self._time, self._last_run, places, self._berths(want))

    def _berths(self, want: Want) -> tuple[Berth, ...]:
        survey = want.cluster
        return self._charts[survey.cluster.region].seat(survey) if survey else ()

    def _expect(self, tenant: _Tenant) -> None:
        # Where times can't tell, the site that is nearest to free is emptied first.
        site = tenant.site
        order = (tenant.gone_by, self._gpus[site], self._crowds[site], site, next(self._serials))
        heapq.heappush(self._leaving, (*order, tenant))

    def _next_leaves(self) -> None:
        *_, tenant = heapq.heappop(self._leaving)
        self._move([tenant], -1)
        self._time, self._last_run = max(self._time, tenant.gone_by), tenant.run_name
        if tenant.num in self._pool.hosts and tenant.num not in self._counts:
            self._vacant.append(tenant.num)

    def _move(self, tenants: Iterable[_Tenant], sign: int) -> None:
        for tenant in tenants:
            if tenant.berth and (chart := self._charts.get(tenant.berth.region)):
                chart.take([tenant.berth], times=sign)
            if tenant.num is not None:
                self._counts[tenant.num] += sign
                if not self._counts[tenant.num]:
                    del self._counts[tenant.num]
