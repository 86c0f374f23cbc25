"""`moorage metrics`."""

from collections.abc import Iterator

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.wire.metrics import JobMetrics
from moorage.wire.runs import FINISHED, Job, Run, job_in_words

_MIB = 1024**2


@click.command()
@options.run_name
@options.replica
@click.option("--job", type=click.IntRange(min=0), metavar="N", help="Only this job.")
@options.watch
@options.as_json
@options.project
def metrics(
    name: str, replica: int | None, job: int | None, watch: bool, as_json: bool, project: str | None
) -> None:
    """Show the CPU, memory and GPUs that a run's jobs use."""
    api = Api.from_settings(project)

    def render() -> str:
        run = api.get_run(name)
        chosen = [each for each in run["jobs"] if _is_chosen(each, run, replica, job)]
        if not chosen and (replica or job):
            raise click.ClickException(f'Run "{name}" has no {job_in_words(job, replica)}.')
        measured = [(each, api.get_metrics(name, **_numbers(each))) for each in chosen]
        if as_json:
            jobs = [{**_numbers(each), **found} for each, found in measured]
            return text.as_json({"project": api.project, "run_name": name, "jobs": jobs})
        rows = (row for each, found in measured for row in _rows(each, found))
        table = text.table(
            ["JOB", "STATUS", "CPU", "MEMORY", "GPU", "GPU MEMORY", "MEASURED"], rows
        )
        if any(found["metrics"] for _, found in measured):
            return table
        is_over = run["status"] in FINISHED
        return f"{table}\n\n" + (
            "Nothing is kept." if is_over else "Jobs are measured every 10s, except on clusters."
        )

    options.show(render, keep_watching=watch)


def _numbers(job: Job) -> dict[str, int]:
    return {"replica_num": job["job_spec"]["replica_num"], "job_num": job["job_spec"]["job_num"]}


def _is_chosen(job: Job, run: Run, replica_num: int | None, job_num: int | None) -> bool:
    spec, is_over = job["job_spec"], job["job_submissions"][-1]["status"] in FINISHED
    if replica_num is None and run["service"] and is_over:
        return False
    return replica_num in (None, spec["replica_num"]) and job_num in (None, spec["job_num"])


def _rows(job: Job, found: JobMetrics) -> Iterator[list[str]]:
    submission = job["job_submissions"][-1]
    head = [job["job_spec"]["job_name"], text.Status(submission["status_message"])]
    placed = submission["job_runtime_data"]
    if not found["metrics"] or placed is None:
        yield [*head, *["-"] * 5]
        return
    latest = {metric["name"]: metric["values"][0] for metric in found["metrics"]}
    resources = placed["offer"]["instance"]["resources"]
    gpus = [
        [
            f"{index}: {_percent(latest.get(f'gpu_util_percent_gpu{index}'))}",
            _memory(latest.get(f"gpu_memory_usage_bytes_gpu{index}"), gpu["memory_mib"]),
        ]
        for index, gpu in enumerate(resources["gpus"])
    ] or [["-", "-"]]
    cpu = f"{latest['cpu_usage_percent'] / 100:.1f} of {resources['cpus']}"
    memory = _memory(latest["memory_working_set_bytes"], resources["memory_mib"])
    yield [*head, cpu, memory, *gpus[0], text.ago(found["metrics"][0]["timestamps"][0])]
    yield from (["", "", "", "", *gpu, ""] for gpu in gpus[1:])


def _percent(value: int | None) -> str:
    return "unknown" if value is None else f"{value}%"


def _memory(used_bytes: int | None, total_mib: int) -> str:
    if used_bytes is None:
        return "unknown"
    used = text.size(used_bytes // _MIB) if used_bytes >= 1024 * _MIB else f"{used_bytes // _MIB}MB"
    return f"{used} of {text.size(total_mib)}"
