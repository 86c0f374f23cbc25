"""The scheduling cycle, which ends every transaction."""

from dataclasses import replace

from moorage.control import lifecycle
from moorage.control.transaction import Transaction
from moorage.model.retry import LONGEST_WAIT
from moorage.model.run import Run, RunReason, RunStatus
from moorage.placement.explain import explain
from moorage.placement.outcomes import Blocked
from moorage.placement.queue import Cycle, schedule


def advance(tx: Transaction) -> Cycle:
    """Submit what is due, place what fits, and fail what can wait no longer."""
    state, now = tx.state, tx.clock.now()
    for run in state.due_by(now):
        if run.status is RunStatus.PENDING:
            lifecycle.begin_try(tx, run)
        elif run.refusals_end_at and run.refusals_end_at <= now:
            tx.replace(run, run.without_refusals())

    while True:
        cycle = schedule(state.inventory, state.queue)
        for run_id, placed in cycle.placed.items():
            lifecycle.seat(tx, state.runs[run_id], placed)
        for run_id, blocked in cycle.refused.items():
            explanation = explain(blocked, state.run_names_on_clusters(), waits=False)
            lifecycle.turn_away(tx, state.runs[run_id], RunReason.JOB_FAILED, explanation)

        overdue = [
            (run, holdup)
            for run in state.due_by(now)
            if (ticket := state.queue.get(run.id)) and (holdup := cycle.holdup(ticket))
        ]
        if not overdue and not _pass_refusals_down(tx, cycle):
            return cycle
        # What these runs were keeping goes to others in the next round.
        for run, blocked in overdue:
            _end_of_patience(tx, run, blocked)


def _pass_refusals_down(tx: Transaction, cycle: Cycle) -> bool:
    """Runs that were held behind a refused one keep its refusal, and so are woken in turn."""
    held = [
        (tx.state.runs[ticket.run_id], blocked.request.refusals)
        for request, blocked in cycle.lines.items()
        if blocked.request.refusals != request.refusals
        for ticket in tx.state.queue.lines.get(request, ())
    ]
    for run, refusals in held:
        tx.replace(
            run, replace(run, refusals=refusals, refusals_end_at=tx.clock.now() + LONGEST_WAIT)
        )
    return bool(held)


def _end_of_patience(tx: Transaction, run: Run, blocked: Blocked) -> None:
    assert run.retry is not None, "only `retry` sets a deadline on waiting"
    if blocked.is_queued and not run.retry.duration_is_stated:
        # Without `retry` it would keep its place in this queue, so it does with it.
        tx.replace(run, replace(run, gives_up_at=tx.clock.now() + run.retry.duration))
    else:
        explanation = explain(blocked, tx.state.run_names_on_clusters(), waits=True)
        explanation = replace(explanation, next_step="To wait longer, raise `retry.duration`.")
        lifecycle.turn_away(tx, run, RunReason.RETRY_LIMIT_EXCEEDED, explanation)
