"""When a fleet's blocks come free, going by the `max_duration` of the jobs that hold them."""

import heapq
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from moorage.placement.fit import Fits
from moorage.placement.inventory import UNKNOWN, Berth, Pool
from moorage.placement.queue import Ticket
from moorage.placement.request import Request
from moorage.placement.survey import Pick, Survey


@dataclass(frozen=True, slots=True)
class Slot:
    picks: tuple[Pick, ...]
    free_at: float
    last_run: str | None
    """The one that is the last to leave it."""
    places: int = 0
    """Under `nodes.max`, and free already."""
    berths: tuple[Berth, ...] = ()

    @property
    def is_known(self) -> bool:
        return self.free_at < UNKNOWN


class _Option(NamedTuple):
    """Lower is better: the soonest, and among equals, the one with the least to wait for."""

    free_at: float
    blocks_awaited: int
    num: int
    blocks: tuple[int, ...]


class Timetable:
    def __init__(self, pool: Pool, now: float) -> None:
        self._pool = pool
        self._now = now
        self._free_at: dict[int, list[float]] = {}
        """By host and block, where a booking has changed that."""
        self._bookers: dict[tuple[int, int], str] = {}
        self._search = cache(self._begin_search)

    def book(self, ticket: Ticket) -> Slot | None:
        """The soonest that the run has all that it needs, after those that were booked before."""
        survey, heaps = self._search(ticket.request)
        taken: dict[int, set[int]] = {}
        options: dict[int, _Option] = {}
        passed: list[tuple[int, tuple[_Option, Fits]]] = []
        for job in survey.hardest_first:
            kind = ticket.request.jobs[job]
            while heaps[kind] and job not in options:
                # Bookings only make a host later, so the first that is still as listed is best.
                listed, fits = heaps[kind][0]
                used = taken.get(listed.num, set())
                option = (
                    None if used and survey.ports[kind] else self._option(listed.num, fits, used)
                )
                if option is None:
                    passed.append((kind, heapq.heappop(heaps[kind])))
                elif option != listed:
                    heapq.heapreplace(heaps[kind], (option, fits))
                else:
                    options[job] = option
                    taken[option.num] = used | set(option.blocks)
        for kind, entry in passed:
            heapq.heappush(heaps[kind], entry)
        if len(options) < len(ticket.request.jobs):
            return None
        return self._enter(ticket, [options[job] for job in sorted(options)])

    def _begin_search(self, request: Request) -> tuple[Survey, list[list[tuple[_Option, Fits]]]]:
        survey, heaps = Survey(self._pool, request), []
        for kind in range(len(request.kinds)):
            hosts = ((num, g.fits_of(kind)) for g in survey.coming_free(kind) for num in g.nums)
            heap = [(option, fits) for num, fits in hosts if (option := self._option(num, fits))]
            heapq.heapify(heap)
            heaps.append(heap)
        return survey, heaps

    def _option(self, num: int, fits: Fits, used: Container[int] = ()) -> _Option | None:
        host = self._pool.hosts[num]
        times = self._free_at.get(num) or host.free_at
        blocks: list[int] = []
        for claim in fits.claims:
            left = [block for block in claim.blocks_of(host.instance.shape) if block not in used]
            if len(left) < claim.count:
                return None
            blocks += sorted(left, key=times.__getitem__)[: claim.count]
        awaited = [times[block] for block in blocks if times[block]]
        return _Option(max(awaited, default=0), len(awaited), num, tuple(blocks))

    def _enter(self, ticket: Ticket, options: list[_Option]) -> Slot:
        hosts, last = self._pool.hosts, max(options)
        picks = tuple(Pick(hosts[each.num].instance, each.blocks) for each in options)
        slot = Slot(picks, max(last.free_at, self._now), self._last_to_leave(last))
        until = ticket.holder(slot.free_at).gone_by
        # What is itself without a time leaves the run that it waits for to blame.
        blamed = ticket.run_name if slot.is_known else slot.last_run or ticket.run_name
        for option in options:
            times = self._free_at.setdefault(option.num, list(hosts[option.num].free_at))
            for block in option.blocks:
                times[block] = max(until, slot.free_at)
                self._bookers[option.num, block] = blamed
        return slot

    def _last_to_leave(self, option: _Option) -> str | None:
        host = self._pool.hosts[option.num]
        times = self._free_at.get(option.num) or host.free_at
        block = max(option.blocks, key=times.__getitem__)
        holder = host.holders.get(block)
        return self._bookers.get((option.num, block)) or (holder.run_name if holder else None)
