"""The route for what a job uses."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response

from moorage.control.errors import NotFound
from moorage.control.samples import Sample
from moorage.model.shape import Share
from moorage.server.api.context import TheCaller, TheControl, Time, reply
from moorage.spec.scalars import Count
from moorage.wire.metrics import JobMetrics, Metric

router = APIRouter()


@router.get("/api/project/{project}/metrics/job/{run_name}", response_model=JobMetrics)
async def get_job_metrics(
    run_name: str,
    control: TheControl,
    caller: TheCaller,
    replica_num: Count = 0,
    job_num: Count = 0,
    after: Time | None = None,
    before: Time | None = None,
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
) -> Response:
    """The latest sample, or with `after`, `before` or `limit`, all that they select."""
    record = await control.find_run(caller, name=run_name)
    chosen = [a for a in record.current if (a.replica_num, a.job_num) == (replica_num, job_num)]
    if not chosen:
        raise NotFound(f'Run "{run_name}" has no job {job_num} in replica {replica_num}.')
    samples = [
        sample
        for sample in control.vitals.newest_samples(chosen[0].id)
        if (after is None or sample.at > after) and (before is None or sample.at < before)
    ]
    metrics: dict[str, Metric] = {}
    for sample in samples[: limit if after or before or limit else 1]:
        assert chosen[0].seat is not None
        for name, value in _readings(sample, chosen[0].seat.share):
            if value is not None:
                metric = metrics.setdefault(name, Metric(name=name, timestamps=[], values=[]))
                metric["timestamps"].append(sample.at.isoformat())
                metric["values"].append(value)
    return reply(JobMetrics(metrics=list(metrics.values())))


def _readings(sample: Sample, share: Share) -> Iterator[tuple[str, int | None]]:
    yield "cpu_usage_percent", sample.cpu_percent
    yield "cpus_detected_num", share.cpus
    yield "memory_working_set_bytes", sample.memory_bytes
    yield "memory_total_bytes", share.memory_bytes
    yield "gpus_detected_num", len(sample.gpus)
    for index, gpu in enumerate(sample.gpus):
        yield f"gpu_util_percent_gpu{index}", gpu.busy_percent
        yield f"gpu_memory_usage_bytes_gpu{index}", gpu.memory_bytes
