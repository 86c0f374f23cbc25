"""What a run must satisfy before it is planned: every field takes effect, or is refused by name."""

from collections.abc import Iterator

from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.model.run_spec import RunSpec
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import Problem, SpecError, did_you_mean, either, show
from moorage.spec.interpolation import interpolate
from moorage.spec.profiles import with_profile
from moorage.spec.submission import submission_problems
from moorage.spec.task import Task
from moorage.store.uploads import Uploads, upload_id

_NO_CONTAINERS = "jobs run as plain processes, and containers are not supported yet"
_UNSUPPORTED = {
    **dict.fromkeys(
        ("image", "docker", "nvcc", "privileged", "user", "entrypoint", "registry_auth"),
        _NO_CONTAINERS,
    ),
    "volumes": "volumes are not supported yet; a job on this machine sees all of its folders",
    "ports": "forwarding is not supported yet; a job on this machine listens on its ports as it is",
    "groups": "tasks of several nodes are not supported yet",
    "instances": "choosing instances is not supported yet",
    "utilization_policy": "stopping on low GPU use is not supported yet",
    "dstack": "reaching the server from inside a job is not supported yet",
    "reservation": "there is no cloud backend yet",
    "backend_options": "there is no such backend",
    "setup": 'only a dev environment runs it; put these in "commands"',
    "home_dir": "this field is retired",
}


def effective(spec: RunSpec) -> RunSpec:
    """The spec as it is stored: its profile applied, and its name in one place."""
    name = spec.run_name or spec.configuration.name
    configuration = with_profile(spec.configuration, spec.profile).model_copy(update={"name": name})
    return spec.model_copy(update={"configuration": configuration, "run_name": name})


def admit(state: State, uploads: Uploads, caller: Caller, spec: RunSpec, *, planning: bool) -> None:
    """Raise `SpecError` with all that stands in the way of an effective spec."""
    task = _as_task(spec)
    problems = [
        *submission_problems(task),
        *_unsupported(task),
        *_env_problems(task),
        *_place_problems(state, caller, task),
        *_content_problems(state, uploads, caller, spec, planning=planning),
    ]
    if problems:
        raise SpecError(problems)


def admit_listing(state: State, caller: Caller, spec: RunSpec) -> None:
    """Nothing runs for a listing of offers, so only what selects them matters."""
    if problems := list(_place_problems(state, caller, _as_task(spec))):
        raise SpecError(problems)


def _as_task(spec: RunSpec) -> Task:
    if not isinstance(spec.configuration, Task):
        message = f'"{spec.configuration.type}" is not supported yet; only tasks run'
        raise SpecError([Problem(("type",), message)])
    return spec.configuration


def _unsupported(task: Task) -> Iterator[Problem]:
    for field, reason in _UNSUPPORTED.items():
        if getattr(task, field) and getattr(task, field) != Task.model_fields[field].default:
            yield Problem((field,), reason)
    if task.resources.shm_size is not None:
        yield Problem(("resources", "shm_size"), _NO_CONTAINERS)
    if (task.nodes or 1) > 1:
        yield Problem(("nodes",), _UNSUPPORTED["groups"])


def _env_problems(task: Task) -> Iterator[Problem]:
    for name, value in task.env.items():
        if isinstance(value, FromEnvironment):
            yield Problem(("env", name), "has no value; the client must fill it in")
            continue
        try:
            interpolate(value, {})
        except ValueError as error:
            yield Problem(("env", name), str(error))


def _place_problems(state: State, caller: Caller, task: Task) -> Iterator[Problem]:
    if task.backends is not None and "remote" not in task.backends:
        wanted = either(task.backends) if task.backends else "empty list"
        yield Problem(("backends",), f'this server has no {wanted} backend, only "remote"')
    if task.fleets is None:
        return
    names = [fleet.name for fleet in state.fleets_of(caller.project.id)]
    for index, fleet in enumerate(task.fleets):
        if fleet.project not in (None, caller.project.name):
            yield Problem(("fleets", index), "fleets of other projects cannot be used")
    if not any(fleet.name in names for fleet in task.fleets):
        existing = f" The project has {either(map(show, names))}." if names else ""
        if not task.fleets:
            yield Problem(("fleets",), "may not be empty")
        for index, fleet in enumerate(task.fleets):
            advice = did_you_mean(fleet.name, names) or existing
            yield Problem(("fleets", index), f"there is no fleet {show(fleet.name)}.{advice}")


def _content_problems(
    state: State, uploads: Uploads, caller: Caller, spec: RunSpec, *, planning: bool
) -> Iterator[Problem]:
    def is_missing(sha256: str) -> bool:
        return not uploads.path(caller.user.id, upload_id(sha256)).exists()

    if len(spec.file_archives) < len(spec.configuration.files):
        yield Problem(("files",), 'each entry needs an upload in "file_archives"')
    for index, archive in enumerate(spec.file_archives):
        if not uploads.path(caller.user.id, archive.id).exists():
            yield Problem(("files", index), f"the archive {archive.id} was never uploaded")

    if spec.configuration.repos and not spec.clones_repo:
        yield Problem(("repos",), 'needs "repo_id" and "repo_data" beside the configuration')
    if spec.clones_repo and (caller.project.id, caller.user.id, spec.repo_id) not in state.repos:
        yield Problem(("repos",), f"the repo {show(spec.repo_id)} was never initialized")
    # dstack's client sends its local changes only once the user has accepted the plan.
    if spec.repo_code_hash and not planning and is_missing(spec.repo_code_hash):
        yield Problem(("repos",), "the local changes were never uploaded")
