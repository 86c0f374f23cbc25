"""Why a run is where it is, in sentences."""

import signal
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from moorage.control.state import State
from moorage.model.attempt import Attempt, AttemptReason
from moorage.model.job import jobs_of
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.units import counted, duration, moment, span
from moorage.placement.explain import Explanation, explain
from moorage.placement.place import Verdict
from moorage.placement.queue import Cycle
from moorage.store.queries import RunRecord

_STATUS_MEANINGS = {126: "a command could not be run", 127: "a command was not found"}


@dataclass(frozen=True, slots=True)
class Why:
    summary: str
    details: tuple[str, ...] = ()
    next_step: str | None = None
    verdict: Verdict | None = None
    position: int | None = None
    culprit: Attempt | None = None
    """The attempt whose ending is being explained."""


def why(record: RunRecord, state: State, cycle: Cycle, now: datetime) -> Why:
    run = record.run
    match run.status:
        case RunStatus.PENDING:
            return _pending(record, now)
        case RunStatus.SUBMITTED:
            return _waiting(run, state, cycle, now)
        case RunStatus.PROVISIONING | RunStatus.RUNNING | RunStatus.TERMINATING:
            answer = _under_way(record, now)
            return replace(answer, details=(*answer.details, *_cut_off(record, state)))
        case RunStatus.FAILED:
            return _failed(record)
        case RunStatus.TERMINATED:
            verb = "aborted" if run.reason is RunReason.ABORTED else "stopped"
            when = f"after {took}" if (took := _time_running(record, now)) else "before it started"
            return Why(f'Run "{run.name}" was {verb} {when}.')
        case RunStatus.DONE:
            return Why(f'Run "{run.name}" is done. It took {_time_running(record, now)}.')


def cause_of(attempt: Attempt, run: Run) -> Explanation:
    """Why an attempt failed."""
    if attempt.reason is AttemptReason.NO_CAPACITY and attempt.message:
        return Explanation.from_text(attempt.message)
    read_output = f"To read its output: moorage logs {run.name}"
    details = (attempt.message,) if attempt.message else ()
    match attempt.reason:
        case AttemptReason.EXITED_WITH_ERROR:
            return Explanation(f"it {_exit(attempt.exit_status)}", details, read_output)
        case AttemptReason.MAX_DURATION:
            limit = duration(jobs_of(run.spec)[attempt.job_num].max_duration_seconds)
            cause = f"it reached its `max_duration` of {limit}"
            return Explanation(cause, details, "To let it run longer, raise `max_duration`.")
        case _:
            cause = "it could not be started" if attempt.started_at is None else "it was lost"
            return Explanation(cause, details, "Mend the cause, and apply it again.")


def _exit(status: int | None) -> str:
    words = f"exited with status {status}"
    if status in _STATUS_MEANINGS:
        return f"{words} ({_STATUS_MEANINGS[status]})"
    with suppress(ValueError):
        return f"{words} (killed by {signal.Signals((status or 0) - 128).name})"
    return words


def _pending(record: RunRecord, now: datetime) -> Why:
    run = record.run
    assert run.due_at is not None
    when = f"in {span(run.due_at - now)}, at {moment(run.due_at)}"
    culprit = record.culprit
    cause = cause_of(culprit, run) if culprit else None
    details = (f"Its last try failed: {cause.cause}.", *cause.details) if cause else ()
    verb = "will be retried" if run.failures else "is scheduled to start"
    next_step = f"To call it off: moorage stop {run.name}"
    return Why(f'Run "{run.name}" {verb} {when}.', details, next_step, culprit=culprit)


def _waiting(run: Run, state: State, cycle: Cycle, now: datetime) -> Why:
    ticket = state.queue.get(run.id)
    blocked = ticket and cycle.holdup(ticket)
    if not ticket or not blocked:
        return Why(f'Run "{run.name}" is being placed.')
    explanation = explain(blocked, waits=True)
    ahead = state.queue.count_ahead(ticket)
    line = f"{counted(ahead, 'run')} ahead of it" if ahead else "It is first in line"
    if run.due_at and run.retry and (run.retry.duration_is_stated or not blocked.is_queued):
        line += f"; it gives up in {span(run.due_at - now)}"
    summary = f'Run "{run.name}" is waiting: {explanation.cause}.'
    details = (*explanation.details, line)
    return Why(summary, details, explanation.next_step, blocked.verdict, position=ahead + 1)


def _under_way(record: RunRecord, now: datetime) -> Why:
    run = record.run
    names = (attempt.seat.instance_name for attempt in record.current if attempt.seat)
    where = ", ".join(dict.fromkeys(names))
    if run.status is RunStatus.PROVISIONING:
        return Why(f'Run "{run.name}" is being set up on {where}.')
    if run.status is RunStatus.RUNNING:
        summary = f'Run "{run.name}" has been running on {where} for {_time_running(record, now)}.'
        return Why(summary, (), f"To follow its output: moorage logs -f {run.name}")
    if run.reason is RunReason.ABORTED:
        return Why(f'Run "{run.name}" is being killed on {where}.')
    grace = jobs_of(run.spec)[0].stop_duration_seconds
    limit = "as long as it likes" if grace is None else f"up to {duration(grace)}"
    summary = f'Run "{run.name}" is stopping on {where}, and has {limit} to exit.'
    return Why(summary, (), f"To kill it now: moorage stop --abort {run.name}")


def _cut_off(record: RunRecord, state: State) -> list[str]:
    seats = (attempt.seat for attempt in record.current if not attempt.is_finished)
    instances = (state.instances.get(seat.instance_id) for seat in seats if seat)
    return [f"{i.name}  unreachable: {i.fault}" for i in instances if i and i.fault]


def _failed(record: RunRecord) -> Why:
    run, culprit = record.run, record.culprit
    assert culprit is not None
    cause = cause_of(culprit, run)
    details = cause.details
    if run.reason is RunReason.RETRY_LIMIT_EXCEEDED and run.retry:
        patience = span(run.retry.duration)
        details += (
            f"It gave up after {counted(run.tries, 'try')}: `retry.duration` is {patience}",
        )
    return Why(
        f'Run "{run.name}" failed: {cause.cause}.', details, cause.next_step, culprit=culprit
    )


def _time_running(record: RunRecord, now: datetime) -> str | None:
    starts = [attempt.started_at for attempt in record.current if attempt.started_at]
    return span((record.run.finished_at or now) - min(starts)) if starts else None
