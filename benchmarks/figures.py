"""Timing, and what is reported."""

import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    ours: str
    beside: str = ""
    target: str = ""
    is_met: bool = True

    def row(self):
        verdict = ("met" if self.is_met else "MISSED") if self.target else ""
        return [self.what, self.ours, self.beside, self.target, verdict]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rounds, *measurements):
    """Take turns, so that a machine whose speed drifts treats all alike."""
    samples = [[measure() for measure in measurements] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def ms(duration_seconds):
    return f"{duration_seconds * 1000:,.{1 if duration_seconds < 0.1 else 0}f} ms"


def first_output_seconds(api, configuration):
    """From sending `runs/apply` to the first byte of `logs/stream`. The run then ends."""
    plan = {"run_spec": {"configuration": configuration}, "current_resource": None}
    start = time.perf_counter()
    run = api.apply_plan(plan)
    output = api.output(run["latest_job_submission"]["id"], follow=True)
    next(output)
    elapsed = time.perf_counter() - start
    list(output)
    return elapsed
