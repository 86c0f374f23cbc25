"""The jobs of a run, as its configuration defines them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from moorage.model.dev_environment import commands_of
from moorage.model.replicas import first_counts, groups_of
from moorage.model.run_spec import RunSpec
from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.resources import Resources
from moorage.spec.runs import BaseRun
from moorage.spec.service import Service

MAX_NODES = 1000

_DEFAULT_STOP_SECONDS = 300

# Chaining with `&&` would switch off an entry's own `set -e`, and break on a trailing `&` or `#`.
_END_ON_FAILURE = "\ncase $? in 0) ;; *) exit ;; esac\n"


@dataclass(frozen=True, slots=True)
class Job:
    configuration: BaseRun
    """The run's, or for a replica, its group's."""
    resources: Resources
    commands: tuple[str, ...]
    job_num: int = 0
    replica_num: int = 0
    group: str | None = None
    """Of a replica."""

    @property
    def max_duration_seconds(self) -> int | None:
        return _seconds(self.configuration.max_duration)

    @property
    def stop_duration_seconds(self) -> int | None:
        stated = self.configuration.stop_duration
        return _DEFAULT_STOP_SECONDS if stated is None else _seconds(stated)


def jobs_of(spec: RunSpec) -> tuple[Job, ...]:
    """Those that are placed together when it starts."""
    run = spec.configuration
    if isinstance(run, Service):
        counts = first_counts(run)
        replicas = (job for job in kinds_of(spec) for _ in range(counts[job.group or ""]))
        return tuple(replace(job, replica_num=num) for num, job in enumerate(replicas))
    if isinstance(run, DevEnvironment):
        return (Job(run, run.resources, commands_of(run)),)
    nodes = [group for group in run.groups or (run,) for _ in range(group.nodes or 1)]
    return tuple(Job(run, node.resources, node.commands, num) for num, node in enumerate(nodes))


def kinds_of(spec: RunSpec) -> tuple[Job, ...]:
    """Those that a plan shows: each node of a task, or one replica of each group."""
    if not isinstance(spec.configuration, Service):
        return jobs_of(spec)
    groups = groups_of(spec.configuration).items()
    return tuple(Job(group, group.resources, group.commands, group=name) for name, group in groups)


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
