"""How a run and its attempts move from one status to the next, together."""

from dataclasses import replace
from datetime import datetime

from moorage.control import instances
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat, first_failure
from moorage.model.fleet import Allocation
from moorage.model.job import jobs_of
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.units import moment
from moorage.placement.explain import Explanation
from moorage.placement.place import Placed


def begin_try(tx: Transaction, run: Run) -> Run:
    """Put all of the run's jobs in the queue."""
    now = tx.clock.now()
    for job in jobs_of(run.spec):
        tx.add(Attempt(tx.clock.new_id(), run.id, 0, job.job_num, run.tries, submitted_at=now))
    return _save(tx, run, run.submitted(now))


def seat(tx: Transaction, run: Run, placed: Placed) -> None:
    """Book every job's blocks. The effects that start the jobs follow from these rows."""
    for attempt, pick in zip(tx.state.attempts_of(run), placed.picks, strict=True):
        instance, shape = pick.instance, pick.instance.shape
        assert shape is not None
        share = shape.share(pick.blocks)
        given = Seat(instance.id, instance.name, instance.hostname, instance.listing, share)
        tx.replace(attempt, attempt.placed(given))
        for block in pick.blocks:
            tx.add(Allocation(instance.id, block, attempt.id))
        record(tx, attempt, f"Placed on {instance.name}")
    _save(tx, run, run.placed(placed.fleet.id))


def turn_away(tx: Transaction, run: Run, reason: RunReason, explanation: Explanation) -> None:
    """End a try that never found room."""
    for attempt in tx.state.attempts_of(run):
        ended = attempt.ended(AttemptReason.NO_CAPACITY, tx.clock.now(), explanation.as_text())
        _move(tx, attempt, ended)
    _settle(tx, run, run.stopping(reason))


def stop(tx: Transaction, run: Run, *, abort: bool) -> None:
    run_reason = RunReason.ABORTED if abort else RunReason.STOPPED
    reason = AttemptReason.ABORTED if abort else AttemptReason.STOPPED
    for attempt in tx.state.attempts_of(run):
        _move(tx, attempt, attempt.stopped(reason, tx.clock.now()))
    _settle(tx, run, run.stopping(run_reason))


def abandon(tx: Transaction, attempt_id: str, message: str) -> None:
    """Stop an attempt for a fault of ours."""
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.stopped(AttemptReason.EXECUTOR_ERROR, tx.clock.now(), message))


def attempt_started(tx: Transaction, attempt_id: str, at: datetime, working_dir: str) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.started(at, working_dir))


def attempt_ended(
    tx: Transaction,
    attempt_id: str,
    reason: AttemptReason,
    at: datetime,
    message: str | None = None,
    exit_status: int | None = None,
) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.ended(reason, at, message, exit_status))


def _report(tx: Transaction, before: Attempt, after: Attempt) -> None:
    """Facts are repeated after a reconnection, and a repeat changes nothing."""
    if after != before:
        _move(tx, before, after)
        run = tx.state.runs[after.run_id]
        _settle(tx, run, run)


def _move(tx: Transaction, before: Attempt, after: Attempt) -> None:
    tx.replace(before, after)
    if after.status is before.status:
        return
    record(tx, after, _describe(after))
    if after.is_finished and after.seat:
        instances.free_blocks(tx, after.seat.instance_id, after.id)


def _settle(tx: Transaction, saved: Run, run: Run) -> None:
    """Draw the run's status from its attempts."""
    attempts = tx.state.attempts_of(run)
    culprit = first_failure(attempts)
    if culprit:
        run = run.stopping(RunReason.JOB_FAILED)
    if all(attempt.is_finished for attempt in attempts):
        retry_event = culprit.reason.retry_event if culprit and culprit.reason else None
        run = run.after_try(run.reason or RunReason.ALL_JOBS_DONE, retry_event, tx.clock.now())
        record(tx, run, _describe_run(run))
    elif run.reason is None and any(a.status is AttemptStatus.RUNNING for a in attempts):
        run = replace(run, status=RunStatus.RUNNING)
    _save(tx, saved, run)


def _save(tx: Transaction, before: Run, after: Run) -> Run:
    return tx.replace(before, replace(after, updated_at=tx.clock.now()))


def _describe(attempt: Attempt) -> str:
    if not attempt.is_finished:
        return "Stopping" if attempt.reason else "Started"
    words = f"{attempt.status.capitalize()}: {attempt.reason}"
    if attempt.exit_status is not None:
        words += f", exit status {attempt.exit_status}"
    return f"{words}: {attempt.message.splitlines()[0]}" if attempt.message else words


def _describe_run(run: Run) -> str:
    if run.due_at:
        return f"{'Retrying' if run.failures else 'Next start'} at {moment(run.due_at)}"
    return f"{run.status.capitalize()}: {run.reason}"
