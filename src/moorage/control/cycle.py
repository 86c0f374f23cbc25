"""The scheduling cycle, which ends every transaction."""

from dataclasses import replace
from datetime import datetime, timedelta

from moorage.control import deployments, lifecycle, services
from moorage.control.progress import move, stop_jobs
from moorage.control.state import State
from moorage.control.succession import Succession
from moorage.control.transaction import Transaction
from moorage.control.upkeep import keep_up, next_upkeep
from moorage.model.attempt import Attempt, AttemptReason
from moorage.model.fleet import Instance
from moorage.model.retry import LONGEST_WAIT
from moorage.model.run import Run, RunReason
from moorage.placement.cycle import Cycle, schedule
from moorage.placement.explain import Explanation, explain
from moorage.placement.outcomes import Blocked, Verdict

_ROLLOUT_REPRIEVE = timedelta(seconds=30)


def advance(tx: Transaction) -> Cycle:
    """Submit what is due, place what fits, and fail what can wait no longer."""
    state, now = tx.state, tx.clock.now()
    for run in state.due_by(now):
        if run.due_at and run.due_at <= now:
            run = lifecycle.begin_try(tx, run)
        if run.refusals_end_at and run.refusals_end_at <= now:
            tx.replace(run, run.without_refusals())

    succession = Succession(tx)
    while True:
        succession.catch_up()
        cycle = decide(state, now)
        rented: dict[str, Instance] = {}
        for ticket_id, placed in cycle.placed.items():
            lifecycle.seat(tx, ticket_id, placed, rented)
        for run_id, blocked in cycle.refused.items():
            explanation = explain(
                blocked, state.run_names_on_clusters(blocked.request.project_id), waits=False
            )
            lifecycle.turn_away(tx, state.runs[run_id], RunReason.JOB_FAILED, explanation)

        _note_reservations(tx, cycle)
        if _preempt(tx, cycle) or _leave_cleared_hosts(tx, cycle):
            continue

        overdue = state.due_by(now)
        # What these runs were keeping goes to others in the next round.
        for run in overdue:
            (_check_rollout if run.places_singly else _end_of_patience)(tx, run, cycle)
        if overdue or _make_way(tx, cycle) or _pass_refusals_down(tx, cycle):
            continue
        # The rest of a line is not looked at behind one that was thought to wait.
        if succession.catch_up() or any(each.request.waits for each in cycle.refused.values()):
            continue
        steps = tx.steps
        keep_up(tx, cycle, now)
        if tx.steps == steps:
            cycle.wake_at = next_upkeep(state, now)
            return cycle


def decide(state: State, now: datetime) -> Cycle:
    """A run that only waits its turn does not wait for room that no fleet could ever have."""
    cycle = schedule(state.inventory, state.queue, now)
    for run_id in [id_ for id_, each in cycle.waiting.items() if each.verdict is Verdict.NEVER]:
        run = state.runs.get(run_id)
        if run and run.waits_its_turn and not (run.waits_for_room or run.cleared_hosts):
            cycle.refused[run_id] = cycle.waiting.pop(run_id)
    return cycle


def _note_reservations(tx: Transaction, cycle: Cycle) -> None:
    """That moves a run up the queue, so it waits until those that are about to start have."""
    for each in cycle.reservations.values():
        run = tx.state.runs[each.ticket.run_id]
        if each.keeps_idle_room and not (run.has_reserved or cycle.is_behind_a_release(each)):
            tx.replace(run, replace(run, has_reserved=True))


def _preempt(tx: Transaction, cycle: Cycle) -> bool:
    for ticket, run_names in cycle.victims.items():
        run, report = tx.state.runs[ticket.run_id], cycle.waiting[ticket.id].fleets[0]
        victims = list(filter(None, (tx.state.run_named(run.project_id, n) for n in run_names)))
        if report.berths:
            hosts = tuple(berth.node for berth in report.berths)
        elif report.want:
            seats = (job.seat for victim in victims for job in tx.state.unfinished_of(victim))
            hosts = tuple(seat.instance_name for seat in seats if seat)
        else:
            hosts = tuple(dict.fromkeys(pick.instance.name for pick in report.awaited))
        tx.replace(run, replace(run, cleared_hosts=hosts, has_cleared_places=bool(report.want)))
        for victim in victims:
            lifecycle.preempt(tx, victim, by=run)
    return bool(cycle.victims)


def _leave_cleared_hosts(tx: Transaction, cycle: Cycle) -> bool:
    """If one has been lost or drained since, the preemptor looks afresh."""
    held = (
        id_ for id_, blocked in cycle.waiting.items() if blocked.verdict is not Verdict.RELEASING
    )
    runs = [run for run in map(tx.state.runs.get, held) if run and run.cleared_hosts]
    for run in runs:
        tx.replace(run, replace(run, cleared_hosts=()))
    return bool(runs)


def _pass_refusals_down(tx: Transaction, cycle: Cycle) -> bool:
    """Runs that were held behind a refused one keep its refusal, and so are woken in turn."""
    held = {
        ticket.run_id: blocked.request.refusals
        for line, blocked in cycle.lines.items()
        if blocked.request.refusals != line.request.refusals
        for ticket in tx.state.queue.lines.get(line, ())
    }
    for run_id, refusals in held.items():
        run, until = tx.state.runs[run_id], tx.clock.now() + LONGEST_WAIT
        tx.replace(run, replace(run, refusals=refusals, refusals_end_at=until))
    return bool(held)


def _make_way(tx: Transaction, cycle: Cycle) -> bool:
    """Stop, then start, where an update can go no other way."""
    lines = (tx.state.queue.lines.get(k, ()) for k in cycle.lines if k.request.is_later_replica)
    for ticket in (ticket for line in lines for ticket in line):
        if rival := deployments.rival_of(tx.state, ticket):
            stop_jobs(tx, [rival], AttemptReason.SCALED_DOWN)
            services.settle(tx, tx.state.runs[ticket.run_id])
            return True
    return False


def _check_rollout(tx: Transaction, run: Run, cycle: Cycle) -> None:
    for replica in tx.state.unfinished_of(run):
        if explanation := _why_no_room(tx.state, replica, cycle):
            now, words = tx.clock.now(), explanation.as_text()
            culprit = replace(replica, seat=None).ended(AttemptReason.NO_CAPACITY, now, words)
            move(tx, replica, replica.stopped(AttemptReason.NO_CAPACITY, now, words))
            services.settle(tx, deployments.roll_back(tx, run, culprit))
            return
    # Its replica has a host or is about to, though that may yet refuse it.
    tx.replace(run, run.with_serving(room_deadline=tx.clock.now() + _ROLLOUT_REPRIEVE))


def _why_no_room(state: State, replica: Attempt, cycle: Cycle) -> Explanation | None:
    if replica.seat and not replica.seat.is_bound and replica.reason is None:
        details = tuple((replica.message or "").splitlines())
        return Explanation(f"{replica.seat.location} gave it no node", details, "")
    ticket = next(
        (each for each in state.queue.of_run(replica.run_id) if each.id == replica.id), None
    )
    blocked = cycle.holdup(ticket) if ticket else None
    if blocked and blocked.verdict is not Verdict.RELEASING:
        return explain(blocked, state.run_names_on_clusters(blocked.request.project_id), waits=True)
    return None


def keeps_waiting(run: Run, blocked: Blocked) -> bool:
    """Past the end of a `retry.duration` that it never stated."""
    is_in_line = blocked.fleet is not None and (blocked.fleet.has_queue or run.waits_its_turn)
    return is_in_line and not (run.retry and run.retry.duration_is_stated)


def _end_of_patience(tx: Transaction, run: Run, cycle: Cycle) -> None:
    assert run.retry is not None, "only `retry` sets a deadline on waiting"
    (ticket,) = tx.state.queue.of_run(run.id)
    blocked = cycle.holdup(ticket)
    assert blocked is not None
    if keeps_waiting(run, blocked):
        # Without `retry` it would keep its place in this queue, so it does with it.
        tx.replace(run, replace(run, gives_up_at=tx.clock.now() + run.retry.duration))
    else:
        explanation = explain(
            blocked, tx.state.run_names_on_clusters(blocked.request.project_id), waits=True
        )
        explanation = replace(explanation, next_step="To wait longer, raise `retry.duration`.")
        lifecycle.turn_away(tx, run, RunReason.RETRY_LIMIT_EXCEEDED, explanation)
