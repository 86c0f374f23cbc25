"""`moorage metrics`."""

from collections.abc import Iterator

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.wire.metrics import JobMetrics
from moorage.wire.runs import FINISHED, Job

_MIB = 1024**2


@click.command()
@options.run_name
@options.replica
@click.option("--job", type=click.IntRange(min=0), metavar="N", help="Only this job.")
@options.watch
@options.as_json
@options.project
def metrics(name: str, job: int | None, watch: bool, as_json: bool, project: str | None) -> None:
    """Show the CPU, memory and GPUs that a run's jobs use."""
    api = Api.from_settings(project)

    def render() -> str:
        run = api.get_run(name)
        nums = range(len(run["jobs"])) if job is None else [job]
        measured = {num: api.get_metrics(name, num) for num in nums}
        if as_json:
            jobs = [{"job_num": num, **found} for num, found in measured.items()]
            return text.as_json({"project": api.project, "run_name": name, "jobs": jobs})
        rows = (row for num, found in measured.items() for row in _rows(run["jobs"][num], found))
        table = text.table(
            ["JOB", "STATUS", "CPU", "MEMORY", "GPU", "GPU MEMORY", "MEASURED"], rows
        )
        if any(found["metrics"] for found in measured.values()):
            return table
        is_over = run["status"] in FINISHED
        return f"{table}\n\n" + (
            "Nothing is kept." if is_over else "Jobs are measured every 10s, except on Kubernetes."
        )

    options.show(render, keep_watching=watch)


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
