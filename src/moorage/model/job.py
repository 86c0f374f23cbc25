"""The jobs of a run, as its configuration defines them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from moorage.model.run_spec import RunSpec
from moorage.spec.resources import Resources
from moorage.spec.runs import BaseRun
from moorage.spec.task import Task

MAX_NODES = 1000

_DEFAULT_STOP_SECONDS = 300

# Chaining with `&&` would switch off an entry's own `set -e`, and break on a trailing `&` or `#`.
_END_ON_FAILURE = "\ncase $? in 0) ;; *) exit ;; esac\n"


@dataclass(frozen=True, slots=True)
class Job:
    job_num: int
    resources: Resources
    commands: tuple[str, ...]
    max_duration_seconds: int | None
    stop_duration_seconds: int | None


def jobs_of(spec: RunSpec) -> tuple[Job, ...]:
    task = spec.configuration
    assert isinstance(task, Task), "other types are refused before they become runs"
    stop_duration = _DEFAULT_STOP_SECONDS if task.stop_duration is None else task.stop_duration
    limits = (_seconds(task.max_duration), _seconds(stop_duration))
    nodes = [group for group in task.groups or (task,) for _ in range(group.nodes or 1)]
    return tuple(Job(num, node.resources, node.commands, *limits) for num, node in enumerate(nodes))


def command_line(
    run: BaseRun, commands: Sequence[str], setup: Sequence[str] = ()
) -> tuple[str, ...]:
    """One shell runs the entries, so that `cd` carries over, until the first that fails.

    An `entrypoint` takes the shell's place. Empty leaves it to the image.
    """
    if run.entrypoint:
        return (*shlex.split(run.entrypoint), *commands)
    if not commands:
        return ()
    shell = run.shell or ("sh" if run.image else "bash")
    return (shell, "-c", _END_ON_FAILURE.join([*setup, *commands]))


def container_fields(run: BaseRun) -> tuple[str, ...]:
    """The fields that are set, and mean nothing to a plain process."""
    needed = {
        **{field: getattr(run, field) for field in ("nvcc", "privileged", "user", "registry_auth")},
        "volumes": any(not getattr(mount, "optional", False) for mount in run.volumes),
        "shm_size": any(job.resources.shm_size for job in getattr(run, "groups", None) or (run,)),
    }
    return tuple(field for field, value in needed.items() if value)


def job_name(run_name: str, job_num: int, replica_num: int) -> str:
    return f"{run_name}-{job_num}-{replica_num}"


def _seconds(duration: int | str | None) -> int | None:
    return duration if isinstance(duration, int) else None
