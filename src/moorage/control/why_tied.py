"""Why a run is where it is, when the answer lies with others: its members, or an earlier run."""

import shlex
from dataclasses import replace

from moorage.control.causes import Why, cause_of
from moorage.control.control import Control
from moorage.control.why import why
from moorage.model.run import Run, RunStatus
from moorage.model.sweep import tally, width_of
from moorage.model.units import counted, span
from moorage.store import queries
from moorage.store.queries import RunRecord

_MEMBERS_NAMED = 10


async def explain_run(record: RunRecord, control: Control) -> Why:
    run = record.run
    if run.let_down_by:
        return await _let_down(record, control)
    if run.is_sweep and run.status is not RunStatus.PENDING:
        return await _of_sweep(record, control)
    return why(record, control)


async def _let_down(record: RunRecord, control: Control) -> Why:
    run, read = record.run, control.store.database.read
    name = run.sweep_name if run.sweep_id else run.name
    is_swept = run.is_sweep or run.sweep_id
    again = f"moorage retry {name}" if is_swept else "apply it again"
    answer = replace(why(record, control), next_step=f"Once that is done: {again}")
    origin = await read(queries.find_run, run.project_id, run_id=run.let_down_by)
    # It may have been deleted or retried since.
    if origin is None or origin.run.submitted_at > run.updated_at:
        return answer
    cause = await explain_run(origin, control)
    return replace(answer, details=(cause.summary, *cause.details), culprit=cause.culprit)


async def _of_sweep(record: RunRecord, control: Control) -> Why:
    sweep, counts, read = record.run, tally(record.members), control.store.database.read
    name, total = sweep.name, counted(sum(counts.values()), "member")
    failed = await read(queries.members_of, sweep.id, [RunStatus.FAILED], _MEMBERS_NAMED)
    details = [_failure(member) for member in failed]
    if (more := counts["failed"] - len(failed)) > 0:
        details.append(f"and {more} more: moorage ps {name}")
    if sweep.finished_at and sweep.status is RunStatus.DONE:
        took = span(sweep.finished_at - sweep.submitted_at)
        return Why(f'Sweep "{name}" is done, with {total}. It took {took}.')

    verb = {
        RunStatus.SUBMITTED: "is starting" if counts["running"] else "is waiting",
        RunStatus.RUNNING: "is running",
        RunStatus.TERMINATING: "is stopping",
        RunStatus.TERMINATED: "was stopped",
        RunStatus.FAILED: "failed",
    }[sweep.status]
    shown = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    summary = f'Sweep "{name}" {verb}. Of {total}: {shown}.'
    if sweep.is_finished:
        step = f"To run those that are not done again: moorage retry {name}"
        return Why(summary, tuple(details), step if counts["failed"] + counts["stopped"] else None)
    answer = Why(summary, tuple(details), f"To list them: moorage ps {name}")
    return _with_holdups(answer, sweep, control)


def _with_holdups(answer: Why, sweep: Run, control: Control) -> Why:
    state = control.state
    if state.ties.held(sweep.id):
        limit = f"`max_parallel` is {width_of(sweep.task)}"
        answer = replace(answer, details=(*answer.details, limit))
    for member in state.ties.under_way(sweep.id):
        if member.status is RunStatus.SUBMITTED:
            first = why(RunRecord(member, tuple(state.attempts_of(member)), None), control)
            details = (*answer.details, first.summary, *first.details)
            return replace(first, summary=answer.summary, details=details)
    return answer


def _failure(member: RunRecord) -> str:
    run, culprit = member.run, member.culprit
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in run.variables.items())
    return f"{run.name}  {variables}  {cause_of(culprit, run).cause if culprit else run.fault}"
