"""Where each waiting run stands, and when it may start."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, partial

from moorage.model.fleet import Fleet
from moorage.placement.cycle import Cycle
from moorage.placement.inventory import Inventory
from moorage.placement.occupancy import Occupancy
from moorage.placement.outcomes import Blocked, Source, Want
from moorage.placement.queue import Queue, Ticket
from moorage.placement.shares import Shares
from moorage.placement.timetable import Slot, Timetable

MOST_JOBS_AHEAD = 1000
"""An estimate takes a booking for each."""

_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Prospect:
    ticket: Ticket
    blocked: Blocked
    as_of: datetime
    position: int
    """From 1, among those that wait for the same fleet."""
    is_reserved: bool = False
    starts_at: datetime | None = None
    """If every run uses its whole `max_duration`, and none comes before it."""
    open_ended_run: str | None = None
    """One that it waits for, and whose end is unknown."""
    is_far_back: bool = False


class _Forecast:
    """By blocks, or by places. Neither sees the other's bookings, so a mix ends the estimates."""

    def __init__(self, inventory: Inventory, fleet: Fleet, now: float) -> None:
        pool = inventory.pool(fleet.id)
        self._blocks = Timetable(pool, now)
        self._places = cache(partial(Occupancy, inventory, pool, now))
        self._ways: set[bool] = set()

    def book(self, ticket: Ticket, want: Want | None) -> Slot | None:
        slot = self._places().book(ticket, want) if want else self._blocks.book(ticket)
        if slot:
            self._ways.add(want is None)
        return slot if len(self._ways) == 1 else None


class Outlook:
    """Of a project's waiting runs, after a cycle."""

    def __init__(
        self, inventory: Inventory, queue: Queue, cycle: Cycle, project_id: str, now: datetime
    ) -> None:
        self._inventory = inventory
        self._cycle = cycle
        self._now = now
        self._queue = queue
        self._project_id = project_id
        self._shares = Shares(inventory, now)

    @cached_property
    def _lines(self) -> dict[str | None, list[tuple[int, Sequence[Ticket]]]]:
        """By the fleet that they wait for, each with its user's usage."""
        lines: dict[str | None, list[tuple[int, Sequence[Ticket]]]] = {}
        for line, tickets in self._queue.lines.items():
            if line.request.project_id == self._project_id:
                for fleet_id, waiting in self._by_fleet(tickets).items():
                    lines.setdefault(fleet_id, []).append((self._shares.usage(line), waiting))
        return lines

    def count(self, fleet: Fleet | None) -> int:
        return self.count_by_user(fleet).total()

    def count_by_user(self, fleet: Fleet | None) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, tickets in self._lines.get(_key(fleet), ()):
            counts[tickets[0].user_id] += len(tickets)
        return counts

    def in_order(self, fleet: Fleet | None) -> Iterator[Prospect]:
        """Of those that wait for it. With None, of those that no fleet could hold."""
        now = self._now.timestamp()
        forecast = _Forecast(self._inventory, fleet, now) if fleet else None
        turns = (
            zip(map(partial(Ticket.turn, usage=usage), tickets), tickets, strict=True)
            for usage, tickets in self._lines.get(_key(fleet), ())
        )
        jobs_ahead = 0
        for position, (_, ticket) in enumerate(heapq.merge(*turns), start=1):
            blocked, is_far_back = self._holdup(ticket), jobs_ahead >= MOST_JOBS_AHEAD
            is_timed = not is_far_back and _awaits_blocks(blocked)
            slot = forecast.book(ticket, blocked.fleets[0].want) if forecast and is_timed else None
            yield self._prospect(ticket, position, slot, is_far_back=is_far_back)
            jobs_ahead += len(ticket.request.jobs)

    def of(self, ticket: Ticket) -> Prospect:
        fleet = self._holdup(ticket).fleet
        turn = ticket.turn(self._shares.usage(ticket.line))
        position = 1 + sum(
            bisect_left(tickets, turn, key=partial(Ticket.turn, usage=usage))
            for usage, tickets in self._lines[_key(fleet)]
        )
        if position > MOST_JOBS_AHEAD:
            return self._prospect(ticket, position, None, is_far_back=True)
        return next(each for each in self.in_order(fleet) if each.position == position)

    def _by_fleet(self, tickets: Sequence[Ticket]) -> dict[str | None, Sequence[Ticket]]:
        cycle, found = self._cycle, dict[str | None, list[Ticket]]()
        rest = cycle.lines.get(tickets[0].line)
        for ticket in tickets:
            is_decided = ticket.id in cycle.placed or ticket.id in cycle.refused
            if not is_decided and (blocked := cycle.waiting.get(ticket.id) or rest):
                found.setdefault(_key(blocked.fleet), []).append(ticket)
        return dict(found)

    def _holdup(self, ticket: Ticket) -> Blocked:
        blocked = self._cycle.holdup(ticket)
        assert blocked is not None
        return blocked

    def _prospect(
        self, ticket: Ticket, position: int, slot: Slot | None, *, is_far_back: bool
    ) -> Prospect:
        is_reserved = any(each.ticket.id == ticket.id for each in self._cycle.reservations.values())
        starts_at, open_ended_run = None, None
        if slot and slot.is_known:
            starts_at = datetime.fromtimestamp(min(slot.free_at, _LATEST), UTC)
        elif slot:
            open_ended_run = slot.last_run
        return Prospect(
            ticket,
            self._holdup(ticket),
            self._now,
            position,
            is_reserved,
            starts_at,
            open_ended_run,
            is_far_back,
        )


def _awaits_blocks(blocked: Blocked) -> bool:
    return bool(blocked.fleet) and blocked.fleets[0].source not in (Source.QUOTA, Source.DISK)


def _key(fleet: Fleet | None) -> str | None:
    return fleet.id if fleet else None
