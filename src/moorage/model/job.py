"""The jobs of a run, as its configuration defines them."""

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.model.run_spec import RunSpec
from moorage.spec.resources import Resources
from moorage.spec.task import Task

_DEFAULT_STOP_SECONDS = 300

# Chaining with `&&` would switch off an entry's own `set -e`, and break on a trailing `&` or `#`.
_END_ON_FAILURE = "\ncase $? in 0) ;; *) exit ;; esac\n"


@dataclass(frozen=True, slots=True)
class Job:
    job_num: int
    resources: Resources
    command: tuple[str, ...]
    max_duration_seconds: int | None
    stop_duration_seconds: int | None


def jobs_of(spec: RunSpec) -> tuple[Job, ...]:
    task = spec.configuration
    assert isinstance(task, Task), "other types are refused before they become runs"
    stop_duration = _DEFAULT_STOP_SECONDS if task.stop_duration is None else task.stop_duration
    job = Job(
        job_num=0,
        resources=task.resources,
        command=shell_command(task.shell or "bash", task.commands),
        max_duration_seconds=_seconds(task.max_duration),
        stop_duration_seconds=_seconds(stop_duration),
    )
    return (job,)


def shell_command(shell: str, commands: Sequence[str]) -> tuple[str, ...]:
    """Run the entries in one shell, so that `cd` carries over, until the first that fails."""
    return (shell, "-c", _END_ON_FAILURE.join(commands))


def job_name(run_name: str, job_num: int, replica_num: int) -> str:
    return f"{run_name}-{job_num}-{replica_num}"


def _seconds(duration: int | str | None) -> int | None:
    return duration if isinstance(duration, int) else None
