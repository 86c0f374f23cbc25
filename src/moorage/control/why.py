"""Why a run is where it is, in sentences."""

from dataclasses import replace
from datetime import datetime

from moorage.control.causes import Why, cause_of, holdups
from moorage.control.control import Control
from moorage.control.cycle import keeps_waiting
from moorage.control.state import State
from moorage.control.why_services import why_serving
from moorage.model.attempt import AttemptReason
from moorage.model.job import kinds_of
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.sweep import width_of
from moorage.model.units import counted, duration, moment, span
from moorage.placement.cycle import Cycle
from moorage.placement.explain import explain
from moorage.placement.explain_queue import standing
from moorage.placement.outlook import Outlook
from moorage.spec.errors import show
from moorage.store.queries import RunRecord

_JOBS_NAMED = 5


def why(record: RunRecord, control: Control) -> Why:
    """Of any run but a sweep that has begun: see `why_tied`."""
    run, state, now = record.run, control.state, control.writer.clock.now()
    if run.awaits and run.reason is None:
        return _awaiting(run, state)
    if run.is_held:
        return _held(run, state)
    if run.let_down_by:
        return Why(f'Run "{run.name}" failed without starting: {run.fault}.')
    if run.serving and run.reason is None and not _is_like_a_task(run):
        return why_serving(record, control)
    match run.status:
        case RunStatus.PENDING:
            return _pending(record, now)
        case RunStatus.SUBMITTED:
            return _waiting(run, state, control.writer.cycle, now)
        case RunStatus.PROVISIONING | RunStatus.RUNNING | RunStatus.TERMINATING:
            answer = _under_way(record, now)
            return replace(answer, details=(*answer.details, *holdups(record, control)))
        case RunStatus.FAILED:
            return _failed(record)
        case RunStatus.TERMINATED:
            verb = "aborted" if run.reason is RunReason.ABORTED else "stopped"
            when = f"after {took}" if (took := _time_running(record, now)) else "before it started"
            when = "between tries" if record.culprit else when
            return Why(f'Run "{run.name}" was {verb} {when}.')
        case RunStatus.DONE if record.current[0].reason is AttemptReason.INACTIVE:
            cause = (record.current[0].message or "",)
            step = "To keep it for longer, raise `inactivity_duration`."
            return Why(f'Run "{run.name}" was stopped for lack of use.', cause, step)
        case RunStatus.DONE:
            return Why(f'Run "{run.name}" is done. It took {_time_running(record, now)}.')


def _is_like_a_task(service: Run) -> bool:
    """It is waiting to start, whole."""
    is_waiting = service.status is RunStatus.SUBMITTED or service.due_at is not None
    return is_waiting and not service.places_singly and service.status is not RunStatus.PROVISIONING


def _awaiting(run: Run, state: State) -> Why:
    names = list(run.awaits.values())
    earlier = filter(None, map(state.runs.get, run.awaits))
    details = tuple(f"{each.name} is {each.status}" for each in earlier)
    summary = f'Run "{run.name}" is waiting for {", ".join(map(show, names))} to be done.'
    return Why(summary, details, f"To look further: moorage why {names[0]}")


def _held(member: Run, state: State) -> Why:
    sweep = state.runs.get(member.sweep_id or "")
    summary = f'Run "{member.name}" is waiting for its turn in sweep "{member.sweep_name}".'
    step = f"To look further: moorage why {member.sweep_name}"
    if sweep is None or sweep.awaits:
        return Why(summary, ("The sweep has not begun",), step)
    ahead = sum(each.submitted_at < member.submitted_at for each in state.ties.held(sweep.id))
    limit = f"`max_parallel` is {width_of(sweep.task)}"
    return Why(summary, (f"{limit}, with {counted(ahead, 'member')} waiting ahead of it",), step)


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
    ticket = next(iter(state.queue.of_run(run.id)), None)
    blocked = ticket and cycle.holdup(ticket)
    if not ticket or not blocked:
        return Why(f'Run "{run.name}" is being placed.')
    explanation = explain(blocked, state.run_names_on_clusters(run.project_id), waits=True)
    prospect = Outlook(state.inventory, state.queue, cycle, run.project_id, now).of(ticket)
    line, *estimate = standing(prospect)
    if run.gives_up_at and not keeps_waiting(run, blocked):
        line += f"; it gives up in {span(run.gives_up_at - now)}"
    again = " again, after a preemption" * run.was_preempted
    summary = f'Run "{run.name}" is waiting{again}: {explanation.cause}.'
    details = (*explanation.details, line, *estimate)
    return Why(summary, details, explanation.next_step, blocked.verdict, prospect)


def _under_way(record: RunRecord, now: datetime) -> Why:
    run = record.run
    jobs = (each for each in record.current if not (run.serving and each.is_finished))
    names = list(dict.fromkeys(attempt.seat.location for attempt in jobs if attempt.seat))
    where = ", ".join(names) if len(names) <= _JOBS_NAMED else f"{len(names)} instances"
    seats = [attempt.seat for attempt in record.current if attempt.seat]
    if run.status is RunStatus.PROVISIONING and not any(seat.is_bound for seat in seats):
        return Why(f'Run "{run.name}" is waiting for the scheduler of {where}.')
    if run.status is RunStatus.PROVISIONING:
        return Why(f'Run "{run.name}" is being set up on {where}.')
    if run.status is RunStatus.RUNNING:
        summary = f'Run "{run.name}" has been running on {where} for {_time_running(record, now)}.'
        return Why(summary, (), f"To follow its output: moorage logs -f {run.name}")
    if run.reason is RunReason.ABORTED:
        return Why(f'Run "{run.name}" is being killed on {where}.')
    grace = kinds_of(run.spec)[0].stop_duration_seconds
    limit = "as long as it likes" if grace is None else f"up to {duration(grace)}"
    summary = f'Run "{run.name}" is stopping on {where}, and has {limit} to exit.'
    if run.reason is RunReason.PREEMPTED:
        summary = f'Run "{run.name}" is being preempted on {where}, and has {limit} to exit.'
        causes = (each.message for each in record.current if each.reason is AttemptReason.PREEMPTED)
        step = "It then waits again, first among those of its priority, and starts over."
        return Why(summary, tuple(filter(None, causes))[:1], step)
    cause = cause_of(record.culprit, run) if record.culprit else None
    details = (f"It failed: {cause.cause}.", *cause.details) if cause else ()
    return Why(summary, details, f"To kill it now: moorage stop --abort {run.name}")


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
    attempts = record.attempts if record.run.serving else record.current
    starts = [attempt.started_at for attempt in attempts if attempt.started_at]
    return span((record.run.finished_at or now) - min(starts)) if starts else None
