"""Why a run is where it is, in sentences."""

import signal
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from moorage.backends.executor import Pulling
from moorage.control.control import Control
from moorage.control.state import State
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat
from moorage.model.hardware import MIB
from moorage.model.job import jobs_of
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.units import counted, duration, moment, span
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.explain import Explanation, explain
from moorage.placement.explain_clusters import finding_lines
from moorage.placement.outcomes import Verdict
from moorage.placement.queue import Cycle
from moorage.placement.request import request_for
from moorage.store.queries import RunRecord

_JOBS_NAMED = 5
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


def why(record: RunRecord, control: Control) -> Why:
    run, state, now = record.run, control.state, control.writer.clock.now()
    match run.status:
        case RunStatus.PENDING:
            return _pending(record, now)
        case RunStatus.SUBMITTED:
            return _waiting(run, state, control.writer.cycle, now)
        case RunStatus.PROVISIONING | RunStatus.RUNNING | RunStatus.TERMINATING:
            answer = _under_way(record, now)
            return replace(answer, details=(*answer.details, *_holdups(record, control)))
        case RunStatus.FAILED:
            return _failed(record)
        case RunStatus.TERMINATED:
            verb = "aborted" if run.reason is RunReason.ABORTED else "stopped"
            when = f"after {took}" if (took := _time_running(record, now)) else "before it started"
            when = "between tries" if record.culprit else when
            return Why(f'Run "{run.name}" was {verb} {when}.')
        case RunStatus.DONE:
            return Why(f'Run "{run.name}" is done. It took {_time_running(record, now)}.')


def cause_of(attempt: Attempt, run: Run) -> Explanation:
    """Why an attempt failed."""
    if attempt.seat is None and attempt.message:
        return Explanation.from_text(attempt.message)
    jobs = jobs_of(run.spec)
    it, logs = "it", f"moorage logs {run.name}"
    if len(jobs) > 1 and attempt.seat:
        it = f"job {attempt.job_num} on {attempt.seat.location}"
        logs += f" --job {attempt.job_num}"
    details = (attempt.message,) if attempt.message else ()
    match attempt.reason:
        case AttemptReason.OUT_OF_MEMORY:
            cause = f"{it} ran out of memory (exit status {attempt.exit_status})"
            return Explanation(cause, details, "Use less, or raise `resources.memory`.")
        case AttemptReason.EXITED_WITH_ERROR:
            cause = f"{it} {_exit(attempt.exit_status)}"
            return Explanation(cause, details, f"To read its output: {logs}")
        case AttemptReason.MAX_DURATION:
            limit = duration(jobs[attempt.job_num].max_duration_seconds)
            cause = f"{it} reached its `max_duration` of {limit}"
            return Explanation(cause, details, "To let it run longer, raise `max_duration`.")
        case AttemptReason.IDLE_GPU:
            cause = f"{it} left a GPU idle"
            return Explanation(cause, details, "If that is right, loosen `utilization_policy`.")
        case AttemptReason.INTERRUPTED:
            step = "To have it go again in such a case, add `retry: {on_events: [interruption]}`."
            return Explanation(f"{it} was interrupted by the cluster", details, step)
        case AttemptReason.UNREACHABLE:
            step = "To have it go again in such a case, add `retry: true`."
            return Explanation(f"{it} was lost with its host", details, step)
        case _:
            cause = f"{it} could not be started" if attempt.started_at is None else f"{it} was lost"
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
    explanation = explain(blocked, state.run_names_on_clusters(), waits=True)
    ahead = state.queue.count_ahead(ticket)
    line = f"{counted(ahead, 'run')} ahead of it" if ahead else "It is first in line"
    if run.gives_up_at and run.retry and (run.retry.duration_is_stated or not blocked.is_queued):
        line += f"; it gives up in {span(run.gives_up_at - now)}"
    summary = f'Run "{run.name}" is waiting: {explanation.cause}.'
    details = (*explanation.details, line)
    return Why(summary, details, explanation.next_step, blocked.verdict, position=ahead + 1)


def _under_way(record: RunRecord, now: datetime) -> Why:
    run = record.run
    names = list(dict.fromkeys(attempt.seat.location for attempt in record.current if attempt.seat))
    where = ", ".join(names) if len(names) <= _JOBS_NAMED else f"{len(names)} instances"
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
    cause = cause_of(record.culprit, run) if record.culprit else None
    details = (f"It failed: {cause.cause}.", *cause.details) if cause else ()
    return Why(summary, details, f"To kill it now: moorage stop --abort {run.name}")


def _holdups(record: RunRecord, control: Control) -> list[str]:
    """What the jobs that are not simply running are waiting for."""
    lines = []
    for attempt in record.current:
        instance = attempt.seat and control.state.instances.get(attempt.seat.instance_id)
        if not attempt.seat or not instance or attempt.is_finished:
            continue
        where = attempt.seat.location
        if fault := control.state.fault_of(instance):
            lines.append(f"{where}  unreachable: {fault}")
        elif fault := control.vitals.save_faults.get(attempt.id):
            lines.append(f"{where}  the server can't save its output or status: {fault}")
        elif attempt.status is AttemptStatus.PULLING:
            lines.append(f"{where}  {_pull(control.vitals.pulls.get(attempt.id))}")
        elif attempt.message and not attempt.reason:
            lines.append(f"job {attempt.job_num}: {attempt.message}")
    if unbound := next((a.seat for a in record.current if a.seat and not a.seat.is_bound), None):
        lines += _full_nodes(record.run, unbound, control.state)
    ready = sum(attempt.is_ready for attempt in record.current)
    if record.run.status is RunStatus.PROVISIONING and len(record.current) > 1:
        lines.insert(0, f"{ready} of {len(record.current)} nodes are ready; all start together")
    return lines[: 2 * _JOBS_NAMED]


def _full_nodes(run: Run, seat: Seat, state: State) -> list[str]:
    cluster, fleet = (
        state.inventory.clusters.get(seat.listing.region),
        state.fleets.get(run.fleet_id or ""),
    )
    if cluster is None or fleet is None:
        return []
    request = request_for(run.spec, run.project_id, by_admin=True)
    finding = ClusterSurvey(cluster, fleet, request).finding(None)
    return list(
        finding_lines(finding, cluster.name, len(request.jobs), state.run_names_on_clusters())
    )


def _pull(progress: Pulling | None) -> str:
    if progress is None or not progress.total_bytes:
        return "pulling the image"
    return f"pulling the image: {progress.done_bytes // MIB:,} of {progress.total_bytes // MIB:,}MB"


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
