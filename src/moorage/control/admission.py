"""What a run must satisfy before it is planned: every field takes effect, or is refused by name."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from moorage.control.runs import Caller
from moorage.control.secrets import text_problems
from moorage.control.service_admission import service_problems
from moorage.control.state import State
from moorage.control.volumes import cloud_of
from moorage.model.fleet import Fleet
from moorage.model.hardware import MIB
from moorage.model.job import MAX_NODES, container_fields
from moorage.model.replicas import MAX_REPLICAS, bounds_of, groups_of
from moorage.model.run_spec import RunSpec
from moorage.model.sweep import size_of, width_of
from moorage.model.volume import VolumeStatus, names_in
from moorage.placement.backends import Backends
from moorage.placement.request import is_selected, used_fields
from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import FieldPath, Problem, SpecError, did_you_mean, either, show
from moorage.spec.mounts import VolumeMount
from moorage.spec.profiles import with_profile
from moorage.spec.resources import Resources, usual_resources
from moorage.spec.service import Service
from moorage.spec.submission import default_image_problems, submission_problems
from moorage.spec.task import Task
from moorage.store.uploads import Uploads, upload_id

Runnable = Task | Service | DevEnvironment

_UNSUPPORTED = {
    "dstack": "reaching the server from inside a job is not supported yet",
    "backend_options": "there is no such backend",
    "version": "an editor installs its own server when it connects; remove this",
    "home_dir": "this field is retired",
}
_FOR_TASKS = {"startup_order": "any", "stop_criteria": "all-done"}
_MOST_FILES = 100
_MOST_BYTES_OF_ALL_JOBS = 32 * MIB


def effective(spec: RunSpec) -> RunSpec:
    """The spec as it is stored: its profile applied, and its name in one place."""
    name = spec.run_name or spec.configuration.name
    configuration = with_profile(spec.configuration, spec.profile).model_copy(update={"name": name})
    return spec.model_copy(update={"configuration": configuration, "run_name": name})


def admit(state: State, uploads: Uploads, caller: Caller, spec: RunSpec, *, planning: bool) -> None:
    """Raise `SpecError` with all that stands in the way of an effective spec."""
    run = spec.configuration
    problems = [
        *submission_problems(run),
        *(service_problems(run) if isinstance(run, Service) else ()),
        *_unsupported(run),
        *text_problems(_texts(run), state, caller.project.id),
        *_place_problems(state, caller, run),
        *_volume_problems(state, caller, run),
        *_runtime_problems(state, caller, run),
        *_content_problems(state, uploads, caller, spec, planning=planning),
    ]
    if problems:
        raise SpecError(problems)


def admit_ahead(
    state: State,
    uploads: Uploads,
    caller: Caller,
    spec: RunSpec,
    *,
    fleets: Collection[str],
    volumes: Collection[str],
) -> None:
    """Like `admit`, less what depends on fleets and volumes that are about to be applied."""
    run, open_fields = spec.configuration, set[str]()
    if fleets and (not run.fleets or any(each.name in fleets for each in run.fleets)):
        depending = (
            *_runtime_problems(state, caller, run),
            *_instance_problems(state, caller, run),
        )
        open_fields = {"fleets", *(problem.field for problem in depending)}
    for index, mount in enumerate(run.volumes if volumes else ()):
        with suppress(ValueError):
            if isinstance(mount, VolumeMount) and set(names_in(mount, 0)) & set(volumes):
                open_fields.add(f"volumes[{index}]")
    try:
        admit(state, uploads, caller, spec, planning=True)
    except SpecError as error:
        left = [p for p in error.problems if not open_fields & {p.field, *p.path[:1]}]
        if left:
            raise SpecError(left) from None


def admit_listing(state: State, caller: Caller, spec: RunSpec) -> None:
    """Nothing runs for a listing of offers, so only what selects them matters."""
    if problems := list(_place_problems(state, caller, spec.configuration)):
        raise SpecError(problems)


def _unsupported(run: Runnable) -> Iterator[Problem]:
    for field, reason in _UNSUPPORTED.items():
        if (
            getattr(run, field, None)
            and getattr(run, field) != type(run).model_fields[field].default
        ):
            yield Problem((field,), reason)
    if run.setup and not isinstance(run, DevEnvironment):
        yield Problem(("setup",), 'only a dev environment runs it; put these in "commands"')
    for field, usual in () if isinstance(run, Task) else _FOR_TASKS.items():
        if getattr(run, field) not in (None, usual):
            yield Problem((field,), "it is for the nodes of a task")
    groups = None if isinstance(run, DevEnvironment) else run.groups
    if groups and _is_stated(run.resources):
        yield Problem(("resources",), "groups don't inherit it; put it in each group")
    if any(
        each.entrypoint and not each.image and (each.python or each.docker)
        for each in _variants(run)
    ):
        yield Problem(
            ("entrypoint",),
            'it takes the place of the shell that would set up "python" or "docker"',
        )
    if run.utilization_policy and not any(job.resources.wants_gpus for job in groups or (run,)):
        yield Problem(("utilization_policy",), 'it watches GPUs, and "resources" asks for none')


def _variants(run: Runnable) -> Iterable[Runnable]:
    return groups_of(run).values() if isinstance(run, Service) else (run,)


def _is_stated(resources: Resources) -> bool:
    """dstack's client fills in an architecture and a vendor by itself."""
    cpu = resources.cpu.model_copy(update={"arch": None})
    gpu = resources.gpu and resources.gpu.model_copy(update={"vendor": None})
    return resources.model_copy(update={"cpu": cpu, "gpu": gpu}) != usual_resources()


def _texts(run: Runnable) -> Iterator[tuple[FieldPath, str | FromEnvironment]]:
    yield from ((("env", name), value) for name, value in run.env.items())
    yield from ((("registry_auth", field), text) for field, text in run.registry_auth or ())


def _volume_problems(state: State, caller: Caller, run: Runnable) -> Iterator[Problem]:
    jobs = min(sum(run.group_sizes), MAX_NODES) if isinstance(run, Task) else 1
    sites, disks = set(), Counter[str]()
    copies = (
        sum(bounds_of(each)[1] for each in groups_of(run).values())
        if isinstance(run, Service)
        else width_of(run)
        if isinstance(run, Task)
        else 1
    )
    for index, mount in enumerate(run.volumes):
        for job_num in range(jobs if isinstance(mount, VolumeMount) else 0):
            assert isinstance(mount, VolumeMount)
            try:
                volume = state.volume_for(caller.project.id, mount, job_num)
                if volume is None:
                    name = next(iter(names_in(mount, job_num)), "")
                    advice = did_you_mean(name, state.volumes[caller.project.id])
                    raise ValueError(f"there is no volume {show(name)}.{advice}")
                if volume.status is not VolumeStatus.ACTIVE:
                    raise ValueError(f'volume "{volume.name}" is {volume.status}')
            except ValueError as error:
                yield Problem(("volumes", index), str(error))
                break
            if volume.disk and cloud_of(state, volume) is None:
                message = f"{volume.site.backend} is no longer in the server's settings"
                yield Problem(("volumes", index), message)
                break
            sites.add(volume.site)
            disks[volume.name] += copies if volume.disk else 0
    if len(sites) > 1:
        yield Problem(("volumes",), "they are in different clusters or zones, and a run is in one")
    for name in (name for name, mounts in disks.items() if mounts > 1):
        yield Problem(("volumes",), f'volume "{name}" can be mounted once, by one job at a time')


def _runtime_problems(state: State, caller: Caller, run: Runnable) -> Iterator[Problem]:
    """Refuse by name what none of the fleets that it may use could give it."""
    named = {fleet.name for fleet in run.fleets or ()}
    fleets = [f for f in state.fleets_of(caller.project.id) if not named or f.name in named]
    if not fleets:
        return
    yield from _cluster_problems(state.inventory.backends_of(caller.project.id), fleets, run)
    if not any(fleet.runs_processes for fleet in fleets):
        yield from default_image_problems(run)
    elif all(fleet.runs_processes for fleet in fleets):
        bare = (each for each in _variants(run) if not each.has_image)
        for field in dict.fromkeys(field for each in bare for field in container_fields(each)):
            path = ("resources", field) if field == "shm_size" else (field,)
            yield Problem(path, 'needs "image": without it the job runs as a plain process')


def _cluster_problems(
    backends: Backends, fleets: Sequence[Fleet], run: Runnable
) -> Iterator[Problem]:
    """Where it could go only to clusters, what every one of them lacks."""
    clusters = backends.clusters.values()
    meant = [fleet for fleet in fleets if run.fleets or not fleet.built_in]
    if backends.clouds or not (meant and all(fleet.is_elastic for fleet in meant)):
        return
    used = (
        field
        for each in _variants(run)
        for field in (*["image"] * bool(each.image), *used_fields(each))
    )
    for field in dict.fromkeys(used):
        if clusters and all(field in cluster.lacking for cluster in clusters):
            causes = "; ".join(f"on {each.name}, {each.lacking[field]}" for each in clusters)
            yield Problem(("resources", field) if field == "shm_size" else (field,), causes)


def _place_problems(state: State, caller: Caller, run: Runnable) -> Iterator[Problem]:
    backends = state.inventory.backends_of(caller.project.id)
    present = ["remote", *backends.names]
    if not backends.clouds and any(each.reservation for each in _variants(run)):
        yield Problem(("reservation",), "this project has no cloud backend")
    if run.backends is not None and not set(present) & set(run.backends):
        wanted = either(run.backends) if run.backends else "such"
        message = f"this project has no {wanted} backend, only {either(map(show, present))}"
        yield Problem(("backends",), message)
    if not isinstance(run, DevEnvironment):
        yield from _size_problems(run)
    yield from _instance_problems(state, caller, run)
    if run.fleets is None:
        return
    names = [fleet.name for fleet in state.fleets_of(caller.project.id)]
    for index, fleet in enumerate(run.fleets):
        if fleet.project not in (None, caller.project.name):
            yield Problem(("fleets", index), "fleets of other projects cannot be used")
    if not any(fleet.name in names for fleet in run.fleets):
        existing = f" The project has {either(map(show, names))}." if names else ""
        if not run.fleets:
            yield Problem(("fleets",), "may not be empty")
        for index, fleet in enumerate(run.fleets):
            advice = did_you_mean(fleet.name, names) or existing
            yield Problem(("fleets", index), f"there is no fleet {show(fleet.name)}.{advice}")


def _size_problems(run: Task | Service) -> Iterator[Problem]:
    if isinstance(run, Service):
        jobs = sum(bounds_of(group)[1] for group in groups_of(run).values())
        most, unit = MAX_REPLICAS, "replicas"
    else:
        jobs, most, unit = sum(run.group_sizes), MAX_NODES, "nodes"
    path = ("groups" if run.groups else unit,)
    if jobs > most:
        yield Problem(path, f"at most {most} {unit}")
    elif jobs > 1:
        # Plans and listings repeat for each job what is not one group's own.
        most = _MOST_BYTES_OF_ALL_JOBS // _bytes_of_one_job(run)
        if jobs > most:
            yield Problem(path, f"at most {most} {unit} with so long a configuration; use `files`")
    if isinstance(run, Task) and run.matrix and jobs <= MAX_NODES:
        most = _MOST_BYTES_OF_ALL_JOBS // (jobs * _bytes_of_one_job(run))
        if size_of(run) > most:
            limit = f"at most {most} members with so many nodes or so long a configuration"
            yield Problem(("matrix",), limit)


def _bytes_of_one_job(run: Task | Service) -> int:
    own = max((len(group.model_dump_json()) for group in run.groups or ()), default=0)
    matrix = getattr(run, "matrix", None) or {}
    own += sum(len(name) + max(map(len, values)) for name, values in matrix.items())
    return own + len(run.model_dump_json(exclude={"groups", "matrix"}))


def _instance_problems(state: State, caller: Caller, run: Runnable) -> Iterator[Problem]:
    fleets = state.fleets_of(caller.project.id) if run.instances else []
    known = [(host.instance, fleet) for fleet in fleets for host in state.hosts_of(fleet.id)]
    for index, selector in enumerate(run.instances or ()):
        if not any(is_selected(selector, instance, fleet) for instance, fleet in known):
            names = (instance.name for instance, _ in known)
            advice = did_you_mean(getattr(selector, "name", ""), names) or " See: moorage fleet"
            yield Problem(("instances", index), f"there is no such instance.{advice}")


def _content_problems(
    state: State, uploads: Uploads, caller: Caller, spec: RunSpec, *, planning: bool
) -> Iterator[Problem]:
    def is_missing(sha256: str) -> bool:
        return not uploads.path(caller.user.id, upload_id(sha256)).exists()

    if len(spec.file_archives) > _MOST_FILES:
        yield Problem(("files",), f"may have at most {_MOST_FILES} entries")
        return
    if len(spec.file_archives) < len(spec.configuration.files):
        yield Problem(("files",), 'each entry needs an upload in "file_archives"')
    for index, archive in enumerate(spec.file_archives):
        if not uploads.path(caller.user.id, archive.id).exists():
            yield Problem(
                ("files", index), f"the archive {archive.id} was never uploaded, or has expired"
            )

    if spec.configuration.repos and not spec.clones_repo:
        yield Problem(("repos",), 'needs "repo_id" and "repo_data" beside the configuration')
    if planning:
        # The repo, and dstack's local changes, may come only once the user has accepted the plan.
        return
    if spec.clones_repo and (caller.project.id, caller.user.id, spec.repo_id) not in state.repos:
        yield Problem(("repos",), f"the repo {show(spec.repo_id)} was never initialized")
    if spec.repo_code_hash and is_missing(spec.repo_code_hash):
        yield Problem(("repos",), "the local changes were never uploaded")
