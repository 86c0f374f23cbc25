"""The ports that a job wants forwarded to whoever attaches."""

from itertools import accumulate

from moorage.model.job import Job
from moorage.spec.ports import Port
from moorage.spec.task import Task


def ports_of(job: Job) -> tuple[Port, ...]:
    run = job.configuration
    if isinstance(run, Task) and run.groups:
        ends = zip(run.groups, accumulate(run.group_sizes), strict=True)
        return next(group.ports for group, end in ends if job.job_num < end)
    return getattr(run, "ports", ())
