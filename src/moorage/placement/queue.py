"""The waiting runs."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self

from moorage.model.run import Run
from moorage.placement.inventory import Holder
from moorage.placement.request import Request
from moorage.spec.references import InstanceByName


class Line(NamedTuple):
    """What tickets share when the first of them speaks for the rest."""

    request: Request
    user_id: str


@dataclass(frozen=True, slots=True)
class Ticket:
    run_id: str
    run_name: str
    user_id: str
    priority: int
    submitted_at: datetime
    request: Request
    max_seconds: int | None = None
    is_task: bool = True
    keeps_its_place: bool = False
    """Fair share no longer puts anyone ahead of it."""
    awaits_victims: bool = False
    """It goes before all others, so that the room that it has cleared stays its own."""
    may_preempt: bool = True
    attempt_id: str | None = None
    """Of a replica that is placed by itself. None stands for the jobs that a run starts with."""

    @classmethod
    def of(cls, run: Run, request: Request) -> Self:
        if run.cleared_hosts and run.has_cleared_places:
            request = replace(request, cleared_nodes=run.cleared_hosts, waits=True)
        elif run.cleared_hosts:
            hosts = tuple(InstanceByName(name=name) for name in run.cleared_hosts)
            request = replace(request, instances=hosts, may_launch=False, waits=True)
        return cls(
            run_id=run.id,
            run_name=run.name,
            user_id=run.user_id,
            priority=run.priority,
            submitted_at=run.submitted_at,
            request=request,
            max_seconds=run.max_seconds,
            is_task=run.is_task,
            keeps_its_place=run.has_reserved or run.was_preempted,
            awaits_victims=bool(run.cleared_hosts),
            may_preempt=not (
                run.cleared_hosts or run.has_cleared_places or request.is_later_replica
            ),
        )

    @property
    def id(self) -> str:
        return self.attempt_id or self.run_id

    @property
    def line(self) -> Line:
        return Line(self.request, self.user_id)

    def holder(self, began_at: float) -> Holder:
        """What it is to others once it has been placed."""
        return Holder(
            self.run_name,
            user_id=self.user_id,
            task_priority=self.priority if self.is_task else None,
            began_at=began_at,
            max_seconds=self.max_seconds,
        )

    def turn(self, usage: int = 0) -> tuple[bool, int, int, datetime, str]:
        """`usage` is its user's, and the same for its whole line."""
        usage = -1 if self.keeps_its_place else usage
        return (not self.awaits_victims, -self.priority, usage, self.submitted_at, self.id)


class Queue:
    """Tickets in lines: when the first of a line can't be placed, the rest can only backfill."""

    def __init__(self) -> None:
        self._tickets: dict[str, list[Ticket]] = {}
        self._lines: dict[Line, list[Ticket]] = {}

    @property
    def lines(self) -> Mapping[Line, Sequence[Ticket]]:
        return self._lines

    def of_run(self, run_id: str) -> Sequence[Ticket]:
        return self._tickets.get(run_id, ())

    def add(self, ticket: Ticket) -> None:
        self._tickets.setdefault(ticket.run_id, []).append(ticket)
        insort(self._lines.setdefault(ticket.line, []), ticket, key=Ticket.turn)

    def discard(self, run_id: str) -> None:
        for ticket in self._tickets.pop(run_id, ()):
            tickets = self._lines[ticket.line]
            del tickets[bisect_left(tickets, ticket.turn(), key=Ticket.turn)]
            if not tickets:
                del self._lines[ticket.line]
