"""What users do to runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from moorage.control import access, deployments, lifecycle, services, sweeps
from moorage.control.errors import AlreadyExists, Forbidden, Refused
from moorage.control.events import record
from moorage.control.names import made_up_name
from moorage.control.predecessors import History, predecessors
from moorage.control.progress import save
from moorage.control.state import State
from moorage.control.succession import proceed
from moorage.control.transaction import Transaction
from moorage.model.account import Project, Role, User
from moorage.model.pipeline import following
from moorage.model.replicas import CHANGED_IN_PLACE
from moorage.model.run import Run, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.model.serving import Serving
from moorage.model.sweep import reopened
from moorage.model.units import counted
from moorage.spec.service import Service

_IN_PLACE = frozenset({"priority", "inactivity_duration", "max_parallel"})
_BY_ROLLOUT = frozenset(
    {"commands", "entrypoint", "env", "shell", "working_dir", "user", "port", "probes"}
    | {"image", "python", "nvcc", "docker", "privileged", "registry_auth"}
    | {"resources", "volumes", "files", "repos", "single_branch"}
)
# Anything more would run with its owner's Git credentials, uploads and rights.
_BY_OTHERS = _IN_PLACE | {"replicas", "scaling"}
_NO_HISTORY = History()
_CONTENTS = {"file_archives": "files", "repo_data": "repos", "repo_code_hash": "repos"}


@dataclass(frozen=True, slots=True)
class Caller:
    user: User
    project: Project


def apply(
    tx: Transaction,
    caller: Caller,
    spec: RunSpec,
    *,
    seen: RunSpec | None,
    force: bool,
    history: History = _NO_HISTORY,
) -> Run:
    """Submit a run, or update the unfinished one of that name, which the plan showed as `seen`."""
    access.require_member(tx.state, caller.user, caller.project)
    active = active_run(tx.state, caller, spec)
    if active is None:
        return submit(tx, caller, spec, predecessors(tx.state, caller.project.id, spec, history))
    check_may_replace(tx.state, caller, active)
    if active.status is RunStatus.TERMINATING:
        raise AlreadyExists(
            f'Run "{active.name}" is still stopping. Apply again when it has ended.'
        )
    if not can_update(caller, active, spec):
        fields = ", ".join(sorted(differences(active.spec, spec) - _updatable(caller, active)))
        raise AlreadyExists(f'Run "{active.name}" is active. Stop it to change: {fields}.')
    if not force and (seen is None or differences(seen, active.spec)):
        raise Refused(f'Run "{active.name}" has changed since the plan was made. Apply again.')
    fields = ", ".join(sorted(differences(active.spec, spec))) or "nothing"
    record(tx, active, f"Updated: {fields}", caller.user.id)
    if caller.user.id != active.user_id:
        spec = active.spec.model_copy(update={"configuration": spec.configuration})
    if active.serving:
        return services.settle(tx, deployments.update(tx, active, spec))
    if active.is_sweep:
        return sweeps.update(tx, active, replace(active, spec=spec))
    return save(tx, replace(active, spec=spec))


def submit(tx: Transaction, caller: Caller, spec: RunSpec, after: Iterable[Run] = ()) -> Run:
    name = spec.run_name or _unused_name(tx, caller.project)
    now, configuration = tx.clock.now(), spec.configuration
    named = spec.model_copy(update={"run_name": name})
    run = Run(tx.clock.new_id(), caller.project.id, caller.user.id, name, named, now, now)
    if isinstance(configuration, Service):
        run = replace(run, serving=Serving().fitted_to(configuration, now))
    is_tied = configuration.after or run.is_sweep
    run = tx.add(following(run, after) if is_tied else run.scheduled(now))
    record(tx, run, "Submitted", caller.user.id)
    if run.is_sweep:
        sweeps.add_members(tx, run)
    return run if configuration.schedule else proceed(tx, run)


def check_may_retry(state: State, caller: Caller, sweep: Run) -> None:
    name = sweep.name
    access.require_member(state, caller.user, caller.project)
    if sweep.user_id != caller.user.id:
        # It would run with its owner's Git credentials, uploads and rights.
        raise Forbidden(f'Only {state.users[sweep.user_id].name} may retry run "{name}".')
    if sweep.sweep_id:
        raise Refused(
            f'Run "{name}" is a member. Retry its sweep: moorage retry {sweep.sweep_name}'
        )
    if not sweep.is_sweep:
        raise Refused(f'Run "{name}" is not a sweep. To run it again, apply its file.')
    if not sweep.is_finished or state.run_named(caller.project.id, name):
        raise Refused(f'Sweep "{name}" has not ended. To wait for that: moorage wait {name}')
    if sweep.status is RunStatus.DONE:
        raise Refused(f'Sweep "{name}" is done, so there is nothing to retry.')


def retry(
    tx: Transaction, caller: Caller, sweep: Run, members: Sequence[Run], history: History
) -> Run:
    """Run again the members of a finished sweep that are not done."""
    check_may_retry(tx.state, caller, sweep)
    if not members:
        raise Refused(f'Every member of "{sweep.name}" is done, so there is nothing to retry.')
    # Once it has begun, all that it comes after was done.
    after = () if sweep.tries else predecessors(tx.state, sweep.project_id, sweep.spec, history)
    again = tx.replace(sweep, following(reopened(sweep, tx.clock.now()), after))
    record(tx, again, f"Retrying {counted(len(members), 'member')}", caller.user.id)
    sweeps.reopen_members(tx, again, members)
    return proceed(tx, again)


def stop(tx: Transaction, caller: Caller, names: Iterable[str], *, abort: bool) -> None:
    """Names of finished runs are passed over: they are as stopped as can be."""
    for name in names:
        if run := tx.state.run_named(caller.project.id, name):
            _check_oversees(tx.state, caller, run, f'stop run "{run.name}"')
            record(tx, run, "Abort requested" if abort else "Stop requested", caller.user.id)
            lifecycle.stop(tx, run, abort=abort)


def deletable(state: State, caller: Caller, runs: Sequence[Run]) -> list[Run]:
    """A user who has had a name deletes their own runs of it, and leaves other people's."""
    if access.has_role(state, caller.user, caller.project.id, Role.MANAGER):
        return list(runs)
    own = {run.name for run in runs if run.user_id == caller.user.id}
    return [run for run in runs if run.user_id == caller.user.id or run.name not in own]


def delete(tx: Transaction, caller: Caller, runs: Sequence[Run]) -> None:
    """A sweep comes before its members."""
    ids = {run.id for run in runs}
    for run in runs:
        _check_oversees(tx.state, caller, run, f'delete run "{run.name}"')
        if not run.is_finished:
            raise Refused(f'Run "{run.name}" is {run.status}. Stop it before deleting it.')
        if run.sweep_id and run.sweep_id not in ids:
            raise Refused(f'Run "{run.name}" is deleted only with its sweep, "{run.sweep_name}".')
        tx.replace(run, replace(run, deleted=True))
        if not run.sweep_id:
            record(tx, run, "Deleted", caller.user.id)


def active_run(state: State, caller: Caller, spec: RunSpec) -> Run | None:
    return state.run_named(caller.project.id, spec.run_name) if spec.run_name else None


def check_may_replace(state: State, caller: Caller, active: Run) -> None:
    deed = f'change run "{active.name}" while it is active. Give yours another name'
    _check_oversees(state, caller, active, deed)


def _check_oversees(state: State, caller: Caller, run: Run, deed: str) -> None:
    access.require_owner(state, caller.user, caller.project, run.user_id, Role.MANAGER, deed)


def can_update(caller: Caller, run: Run, spec: RunSpec) -> bool:
    is_stopping = run.status is RunStatus.TERMINATING
    return not is_stopping and differences(run.spec, spec) <= _updatable(caller, run)


def _updatable(caller: Caller, run: Run) -> frozenset[str]:
    fields = CHANGED_IN_PLACE | _BY_ROLLOUT if run.serving else _IN_PLACE
    return fields if caller.user.id == run.user_id else fields & _BY_OTHERS


def differences(old: RunSpec, new: RunSpec) -> set[str]:
    """The fields of the file that differ, counting the contents of its files and repo."""
    before, after = dict(old.configuration), dict(new.configuration)
    changed = {field for field in before | after if before.get(field) != after.get(field)}
    # The order of its variables is that of the members.
    if list(before.get("matrix") or ()) != list(after.get("matrix") or ()):
        changed.add("matrix")
    changed |= {
        field for name, field in _CONTENTS.items() if getattr(old, name) != getattr(new, name)
    }
    # The name may come from the file or from a flag.
    return changed - {"name"}


def _unused_name(tx: Transaction, project: Project) -> str:
    name = made_up_name(tx.clock.new_id())
    return _unused_name(tx, project) if tx.state.run_named(project.id, name) else name
