"""The waiting runs, and the cycle that goes through them in order."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from moorage.model.refusal import Refusal
from moorage.placement.inventory import Draft, Holder, Inventory
from moorage.placement.outcomes import Blocked, FleetReport, Placed, Verdict
from moorage.placement.place import place
from moorage.placement.request import Request


@dataclass(frozen=True, slots=True)
class Ticket:
    run_id: str
    run_name: str
    priority: int
    submitted_at: datetime
    request: Request
    attempt_id: str | None = None
    """Of a replica that is placed by itself. None stands for the jobs that a run starts with."""

    @property
    def id(self) -> str:
        return self.attempt_id or self.run_id

    def turn(self) -> tuple[int, datetime, str]:
        return (-self.priority, self.submitted_at, self.id)


class Queue:
    """Tickets in lines of equal requests: when the first can't be placed, the rest can't."""

    def __init__(self) -> None:
        self._tickets: dict[str, list[Ticket]] = {}
        self._lines: dict[Request, list[Ticket]] = {}

    @property
    def lines(self) -> Mapping[Request, Sequence[Ticket]]:
        return self._lines

    def of_run(self, run_id: str) -> Sequence[Ticket]:
        return self._tickets.get(run_id, ())

    def add(self, ticket: Ticket) -> None:
        self._tickets.setdefault(ticket.run_id, []).append(ticket)
        insort(self._lines.setdefault(ticket.request, []), ticket, key=Ticket.turn)

    def discard(self, run_id: str) -> None:
        for ticket in self._tickets.pop(run_id, ()):
            line = self._lines[ticket.request]
            del line[bisect_left(line, ticket.turn(), key=Ticket.turn)]
            if not line:
                del self._lines[ticket.request]

    def count_ahead(self, ticket: Ticket) -> int:
        """How many waiting runs of the same project come first."""
        own = sum(each.turn() < ticket.turn() for each in self.of_run(ticket.run_id))
        return -own + sum(
            bisect_left(line, ticket.turn(), key=Ticket.turn)
            for request, line in self._lines.items()
            if request.project_id == ticket.request.project_id
        )


@dataclass(slots=True)
class Cycle:
    """What one pass through the queue decided, by the ids of tickets."""

    placed: dict[str, Placed] = field(default_factory=dict)
    refused: dict[str, Blocked] = field(default_factory=dict)
    """Runs that found no room and may not wait."""
    waiting: dict[str, Blocked] = field(default_factory=dict)
    lines: dict[Request, Blocked] = field(default_factory=dict)
    """What holds up those behind the last run that was looked at in each line."""
    kept: set[str] = field(default_factory=set)
    """The ids of the instances, and of the fleets, in which a waiting run keeps room."""
    displaced: list[str] = field(default_factory=list)
    """The ids of idle instances that must make way for a waiting run's."""
    wake_at: datetime | None = None
    """When an idle instance or a volume expires, or a fleet tries again."""

    def holdup(self, ticket: Ticket) -> Blocked | None:
        return self.waiting.get(ticket.id) or self.lines.get(ticket.request)


def schedule(inventory: Inventory, queue: Queue) -> Cycle:
    """Place each run in turn, against the inventory less what went to those before it."""
    cycle = Cycle()
    reserved_fleets: set[str] = set()
    told_to_wait: dict[Request, tuple[Refusal, ...]] = {}
    heads = [(line[0].turn(), 0, line) for line in queue.lines.values()]
    heapq.heapify(heads)
    with inventory.draft() as draft:
        while heads:
            _, index, line = heapq.heappop(heads)
            ticket = line[index]
            outcome = place(inventory, _behind_its_like(ticket.request, told_to_wait))

            if isinstance(outcome, Placed):
                cycle.placed[ticket.id] = outcome
                if order := outcome.order:
                    survey, jobs = order.survey, len(order.demands)
                    region, one_by_one = survey.cluster.region, survey.binds_one_by_one
                    draft.order(outcome.fleet, region, jobs, binds_one_by_one=one_by_one)
                for instance in outcome.launches:
                    draft.launch(instance)
                for name in ticket.request.disks:
                    draft.attach((ticket.request.project_id, name), Holder(ticket.run_name))
                for pick in outcome.picks:
                    draft.give(pick.instance, pick.blocks, Holder(ticket.run_name, port=pick.port))
            elif not _may_wait(ticket.request, outcome):
                cycle.refused[ticket.id] = outcome
            else:
                cycle.waiting[ticket.id] = outcome
                if full := tuple(each for each in ticket.request.refusals if each.awaits_room):
                    told_to_wait.setdefault(replace(ticket.request, refusals=()), full)
                if not _keeps_its_room(outcome, reserved_fleets):
                    cycle.lines[ticket.request] = outcome
                    continue
                _keep_room(draft, outcome.fleets[0], ticket, cycle)
                if outcome.is_queued:
                    reserved_fleets.add(outcome.fleets[0].fleet.id)

            if index + 1 < len(line):
                heapq.heappush(heads, (line[index + 1].turn(), index + 1, line))
    return cycle


def _keep_room(draft: Draft, report: FleetReport, ticket: Ticket, cycle: Cycle) -> None:
    for pick in report.awaited:
        draft.promise(pick.instance, pick.blocks, ticket.run_name)
        cycle.kept.add(pick.instance.id)
    if report.verdict is Verdict.RELEASING and report.needed:
        draft.keep_room(report.fleet, report.needed)
        cycle.kept.add(report.fleet.id)
    for instance in report.displaced:
        draft.retire(instance)
        cycle.displaced.append(instance.id)


def _behind_its_like(
    request: Request, told_to_wait: Mapping[Request, tuple[Refusal, ...]]
) -> Request:
    """A full cluster's answer holds for like runs further back, whose pods would overtake."""
    ahead = told_to_wait.get(replace(request, refusals=()), ()) if told_to_wait else ()
    new = tuple(each for each in ahead if all(each.place != own.place for own in request.refusals))
    return replace(request, refusals=request.refusals + new) if new else request


def _may_wait(request: Request, blocked: Blocked) -> bool:
    return request.waits or blocked.is_queued or blocked.verdict is Verdict.RELEASING


def _keeps_its_room(blocked: Blocked, reserved_fleets: set[str]) -> bool:
    """The first run in a fleet's queue does, so that a stream of small runs can't starve it."""
    if blocked.is_queued:
        best = blocked.fleets[0]
        # What a later replica lacks is often its own service's, and never comes free.
        may_reserve = bool(best.awaited) and not blocked.request.is_later_replica
        return may_reserve and best.fleet.id not in reserved_fleets
    return blocked.verdict is Verdict.RELEASING
