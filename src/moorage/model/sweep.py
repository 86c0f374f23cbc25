"""A sweep: a run with no jobs of its own, and one member for each combination of its `matrix`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import product
from math import prod

from moorage.model.run import MEMBER_MARK, Run, RunReason, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.spec.interpolation import escape
from moorage.spec.task import Task

_OF_THE_SWEEP = dict.fromkeys(("matrix", "max_parallel", "after"))
_STATES = {
    "done": (RunStatus.DONE,),
    "failed": (RunStatus.FAILED,),
    "stopped": (RunStatus.TERMINATED,),
    "running": (RunStatus.PROVISIONING, RunStatus.RUNNING, RunStatus.TERMINATING),
    "waiting": (RunStatus.PENDING, RunStatus.SUBMITTED),
}


def size_of(task: Task) -> int:
    return prod(map(len, (task.matrix or {}).values()))


def width_of(task: Task) -> int:
    """How many members may be under way at a time."""
    return min(size_of(task), task.max_parallel or size_of(task))


def combinations(task: Task) -> Iterator[dict[str, str]]:
    """The last variable changes fastest."""
    matrix = task.matrix or {}
    return (dict(zip(matrix, values, strict=True)) for values in product(*matrix.values()))


def tally(members: Mapping[RunStatus, int]) -> dict[str, int]:
    """From counts by status, to counts in the few words that a sweep's are shown in."""
    return {word: sum(members.get(each, 0) for each in among) for word, among in _STATES.items()}


def new_member(sweep: Run, num: int, variables: dict[str, str], id_: str, now: datetime) -> Run:
    name = f"{sweep.name}{MEMBER_MARK}{num}"
    spec = _member_spec(sweep.spec, name, variables)
    run = Run(id_, sweep.project_id, sweep.user_id, name, spec, now, now)
    return replace(run, sweep_id=sweep.id, variables=variables)


def _member_spec(spec: RunSpec, name: str, variables: Mapping[str, str]) -> RunSpec:
    env = spec.configuration.env | {key: escape(value) for key, value in variables.items()}
    task = spec.configuration.model_copy(update={**_OF_THE_SWEEP, "name": name, "env": env})
    return spec.model_copy(update={"configuration": task, "run_name": name})


def in_step(member: Run, sweep: Run) -> Run:
    """With what has been changed in place in its sweep."""
    return replace(member, spec=_member_spec(sweep.spec, member.name, member.variables))


def noting(sweep: Run, member: Run) -> Run:
    """What a change of a member's status means for its sweep."""
    if member.status is RunStatus.RUNNING and sweep.status is RunStatus.SUBMITTED:
        return replace(sweep, status=RunStatus.RUNNING)
    if member.is_finished and member.status is not RunStatus.DONE and sweep.fault is None:
        return replace(sweep, fault="not all of its members are done")
    return sweep


def ended(sweep: Run, now: datetime) -> Run:
    """Its last member has."""
    reason = RunReason.JOB_FAILED if sweep.fault else RunReason.ALL_JOBS_DONE
    reason = sweep.reason or reason
    return replace(sweep, status=reason.status, reason=reason, finished_at=now)


def reopened(run: Run, now: datetime) -> Run:
    """A finished sweep or member, as if it were submitted now. Its tries go on counting."""
    fresh = Run(run.id, run.project_id, run.user_id, run.name, run.spec, now, now, tries=run.tries)
    return replace(fresh, sweep_id=run.sweep_id, variables=run.variables)
