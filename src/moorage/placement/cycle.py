"""One pass through the waiting runs, in order."""

import heapq
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile

from moorage.model.fleet import Fleet
from moorage.model.refusal import Refusal
from moorage.placement.draft import Draft
from moorage.placement.inventory import Inventory
from moorage.placement.outcomes import Blocked, FleetReport, Placed, Verdict
from moorage.placement.place import place
from moorage.placement.preemption import choose_victims
from moorage.placement.queue import Line, Queue, Ticket
from moorage.placement.request import Request
from moorage.placement.reservation import Reservation, reserve
from moorage.placement.shares import Shares


@dataclass(slots=True)
class Cycle:
    """What one pass through the queue decided, by the ids of tickets."""

    placed: dict[str, Placed] = field(default_factory=dict)
    refused: dict[str, Blocked] = field(default_factory=dict)
    """Runs that found no room and may not wait."""
    waiting: dict[str, Blocked] = field(default_factory=dict)
    lines: dict[Line, Blocked] = field(default_factory=dict)
    """What holds up those of each line that were not looked at."""
    reservations: dict[str, Reservation] = field(default_factory=dict)
    """By fleet."""
    victims: dict[Ticket, tuple[str, ...]] = field(default_factory=dict)
    """The names of the runs that each ticket preempts."""
    kept: set[str] = field(default_factory=set)
    """The ids of the instances, and of the fleets, in which a waiting run keeps room."""
    displaced: list[str] = field(default_factory=list)
    """The ids of idle instances that must make way for a waiting run's."""
    wake_at: datetime | None = None
    """When an idle instance or a volume expires, or a fleet tries again."""

    def holdup(self, ticket: Ticket) -> Blocked | None:
        if ticket.id in self.placed or ticket.id in self.refused:
            return None
        return self.waiting.get(ticket.id) or self.lines.get(ticket.line)

    def is_behind_a_release(self, reservation: Reservation) -> bool:
        """Whether a run before it waits only for room that is coming free in its fleet."""
        ahead = takewhile(lambda each: each[0] != reservation.ticket.id, self.waiting.items())
        return any(
            blocked.verdict is Verdict.RELEASING and blocked.fleet == reservation.fleet
            for _, blocked in ahead
        )


def schedule(inventory: Inventory, queue: Queue, now: datetime) -> Cycle:
    """Place each run in turn, against the inventory less what went to those before it."""
    shares = Shares(inventory, now)
    lines = ((shares.usage(line), tickets) for line, tickets in queue.lines.items())
    heads = [(tickets[0].turn(usage), 0, usage, tickets) for usage, tickets in lines]
    heapq.heapify(heads)
    with closing(Draft(inventory)) as draft:
        one_pass = _Pass(inventory, draft, shares, now.timestamp())
        while heads:
            _, index, usage, tickets = heapq.heappop(heads)
            has_stalled = one_pass.consider(tickets[index])
            index = one_pass.next_to_backfill(tickets, index) if has_stalled else index + 1
            if index < len(tickets):
                heapq.heappush(heads, (tickets[index].turn(usage), index, usage, tickets))
    return one_pass.cycle


class _Pass:
    def __init__(self, inventory: Inventory, draft: Draft, shares: Shares, now: float) -> None:
        self.cycle = Cycle()
        self._inventory = inventory
        self._draft = draft
        self._shares = shares
        self._now = now
        self._told_to_wait: dict[Request, tuple[Refusal, ...]] = {}
        self._answers: dict[tuple[Request, tuple[str, ...]], Placed | Blocked] = {}
        """Since the draft last changed, by the fleets whose reserved room was on loan."""

    def consider(self, ticket: Ticket) -> bool:
        """Whether it waits for a reason that holds for the rest of its line."""
        outcome = self._decide(ticket)
        if isinstance(outcome, Blocked) and outcome.is_queued:
            outcome = self._backfill(ticket) or self._preempt(ticket, outcome) or outcome
        if isinstance(outcome, Placed):
            self._give(ticket, outcome)
            return False
        if not (ticket.request.waits or outcome.is_queued or outcome.verdict is Verdict.RELEASING):
            self.cycle.refused[ticket.id] = outcome
            return False

        self.cycle.waiting[ticket.id] = outcome
        if full := tuple(each for each in ticket.request.refusals if each.awaits_room):
            self._told_to_wait.setdefault(replace(ticket.request, refusals=()), full)
        if outcome.verdict is Verdict.RELEASING:
            self._keep_room(ticket, outcome.fleets[0])
            return False
        if outcome.is_queued and self._reserve(ticket, outcome.fleets[0]):
            return False
        self.cycle.lines.setdefault(ticket.line, outcome)
        return True

    def next_to_backfill(self, tickets: Sequence[Ticket], index: int) -> int:
        """The next of a stalled line that is short enough for reserved room, if that may suit."""
        windows = [each.window(self._now) for each in self.cycle.reservations.values()]
        stalled = tickets[index]
        if stalled.max_seconds is not None:
            # It has tried all that is on loan for as long as it takes.
            windows = [each for each in windows if each <= stalled.max_seconds]
        longest = max(windows, default=0)
        if longest > 0 and self.cycle.waiting[stalled.id].is_queued:
            for later in range(index + 1, len(tickets)):
                if (seconds := tickets[later].max_seconds) is not None and seconds < longest:
                    return later
        return len(tickets)

    def _decide(self, ticket: Ticket, loans: Sequence[Reservation] = ()) -> Placed | Blocked:
        request = self._behind_its_like(ticket.request)
        if excesses := tuple(self._shares.excesses(ticket.line)):
            request = replace(request, excesses=excesses)
        while isinstance(outcome := self._place(request, loans), Placed):
            if (excess := self._shares.excess_of(outcome, ticket.user_id)) is None:
                break
            request = replace(request, excesses=(*request.excesses, excess))
        return outcome

    def _place(self, request: Request, loans: Sequence[Reservation]) -> Placed | Blocked:
        key = (request, tuple(each.fleet.id for each in loans))
        if (answer := self._answers.get(key)) is None:
            with closing(Draft(self._inventory)) as trial:
                for each in loans:
                    trial.lend(each.fleet, each.picks, each.places, each.berths)
                answer = self._answers[key] = place(self._inventory, request)
        return answer

    def _behind_its_like(self, request: Request) -> Request:
        """A full cluster's answer holds for like runs further back, whose pods would overtake."""
        if not self._told_to_wait:
            return request
        ahead, own = self._told_to_wait.get(replace(request, refusals=()), ()), request.refusals
        new = tuple(each for each in ahead if all(each.place != known.place for known in own))
        return replace(request, refusals=own + new) if new else request

    def _backfill(self, ticket: Ticket) -> Placed | None:
        if (seconds := ticket.max_seconds) is None:
            return None
        loans = [r for r in self.cycle.reservations.values() if seconds < r.window(self._now)]
        outcome = self._decide(ticket, loans) if loans else None
        return outcome if isinstance(outcome, Placed) else None

    def _preempt(self, ticket: Ticket, blocked: Blocked) -> Placed | Blocked | None:
        for report in blocked.fleets:
            victims = choose_victims(self._inventory, ticket, report)
            if victims and self._could_follow(ticket, blocked.request, report.fleet, victims):
                self.cycle.victims[ticket] = victims
                self._draft.stop(report.fleet, victims)
                self._answers.clear()
                return self._decide(ticket)
        return None

    def _could_follow(
        self, ticket: Ticket, request: Request, fleet: Fleet, victims: Sequence[str]
    ) -> bool:
        """Their blocks may come with more GPUs than its quota allows."""
        with closing(Draft(self._inventory)) as trial:
            trial.stop(fleet, victims)
            outcome = place(self._inventory, request)
        if not isinstance(outcome, Blocked) or outcome.verdict is not Verdict.RELEASING:
            return False
        then = Placed(fleet, outcome.fleets[0].awaited)
        return self._shares.excess_of(then, ticket.user_id) is None

    def _give(self, ticket: Ticket, placed: Placed) -> None:
        draft, holder = self._draft, ticket.holder(self._now)
        self.cycle.placed[ticket.id] = placed
        self._answers.clear()
        if order := placed.order:
            pod = replace(holder, is_gang=order.survey.binds_one_by_one)
            for num, gpus in enumerate(placed.gpus):
                job = replace(pod, job_id=f"{ticket.id}/{num}", gpus=gpus, berth=order.berth(num))
                draft.send(placed.fleet, order.survey.listing, job)
        for instance in placed.launches:
            draft.launch(instance)
        for name in ticket.request.disks:
            draft.attach((ticket.request.project_id, name), holder)
        for num, (pick, gpus) in enumerate(zip(placed.picks, placed.gpus, strict=False)):
            job = replace(holder, job_id=f"{ticket.id}/{num}", gpus=gpus, port=pick.port)
            draft.give(pick.instance, pick.blocks, job)

    def _keep_room(self, ticket: Ticket, report: FleetReport) -> None:
        """For a run that waits only for jobs that are stopping, or instances that are starting."""
        self._answers.clear()
        self._shares.keep_for(ticket.line, report.fleet)
        self._draft.promise(report.awaited, ticket.run_name)
        self.cycle.kept.update(pick.instance.id for pick in report.awaited)
        if report.needed:
            self._draft.keep_room(report.fleet, report.needed, report.berths)
            self.cycle.kept.add(report.fleet.id)
        for instance in report.displaced:
            self._draft.retire(instance)
            self.cycle.displaced.append(instance.id)

    def _reserve(self, ticket: Ticket, report: FleetReport) -> bool:
        """The first run in a fleet's queue does, so that a stream of small runs can't starve it."""
        if report.fleet.id in self.cycle.reservations:
            return False
        if (reservation := reserve(self._inventory, ticket, report, self._now)) is None:
            return False
        self.cycle.reservations[report.fleet.id] = reservation
        if reservation.keeps_room:
            self._answers.clear()
            self._shares.keep_for(ticket.line, report.fleet)
            self._draft.promise(reservation.picks, ticket.run_name)
            self._draft.keep_room(report.fleet, reservation.places, reservation.berths)
            # A place serves it as well as the idle instance in it, which may therefore expire.
            instances = (pick.instance.id for pick in reservation.picks)
            self.cycle.kept.update([report.fleet.id] if report.want else instances)
        return True
