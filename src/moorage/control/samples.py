"""What one job has used lately."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from moorage.backends.executor import GpuUsage, Usage
from moorage.spec.profiles import UtilizationPolicy

SAMPLE_SECONDS = 10

# The longest `time_window`, and a little more.
_MOST_SAMPLES = 3700 // SAMPLE_SECONDS
_LONGEST_GAP = timedelta(seconds=6 * SAMPLE_SECONDS)


@dataclass(frozen=True, slots=True)
class Sample:
    at: datetime
    cpu_percent: int
    """Of one core, since the sample before."""
    memory_bytes: int
    gpus: tuple[GpuUsage, ...]


class Series:
    """Rows of plain numbers: as objects, an hour of samples would take ten times the memory."""

    __slots__ = ("_at", "_cpu_seconds", "_numbers", "_width")

    def __init__(self, started_at: datetime, gpus: int) -> None:
        self._at = started_at
        self._cpu_seconds = 0.0
        self._width = 3 + 2 * gpus
        self._numbers = array("d")

    def add(self, at: datetime, usage: Usage, gpus: Sequence[GpuUsage]) -> None:
        seconds = max((at - self._at).total_seconds(), 0.001)
        percent = max(100 * (usage.cpu_seconds - self._cpu_seconds) / seconds, 0)
        self._at, self._cpu_seconds = at, usage.cpu_seconds
        row = [at.timestamp(), percent, usage.memory_bytes]
        for gpu in gpus:
            row += (math.nan if n is None else n for n in (gpu.busy_percent, gpu.memory_bytes))
        self._numbers.extend(row)
        del self._numbers[: -_MOST_SAMPLES * self._width]

    def shorten(self, most_bytes: int) -> None:
        rows = max(most_bytes // (self._width * self._numbers.itemsize), 1)
        del self._numbers[: -rows * self._width]

    def newest_first(self) -> Iterator[Sample]:
        for end in range(len(self._numbers), 0, -self._width):
            at, cpu_percent, memory_bytes, *of_gpus = self._numbers[end - self._width : end]
            known = [None if math.isnan(each) else round(each) for each in of_gpus]
            gpus = tuple(map(GpuUsage, known[::2], known[1::2]))
            time = datetime.fromtimestamp(at, UTC)
            yield Sample(time, round(cpu_percent), round(memory_bytes), gpus)


def idle_gpu(newest_first: Iterable[Sample], policy: UtilizationPolicy) -> int | None:
    """The index of a GPU that was seen to be idle all through the window. Unknown is not idle."""
    samples = iter(newest_first)
    if (latest := next(samples, None)) is None:
        return None
    idle, since = _idle_in(latest, policy), latest.at
    while idle and latest.at - since < timedelta(seconds=policy.time_window):
        sample = next(samples, None)
        if sample is None or since - sample.at > _LONGEST_GAP:
            return None
        idle, since = idle & _idle_in(sample, policy), sample.at
    return min(idle, default=None)


def _idle_in(sample: Sample, policy: UtilizationPolicy) -> set[int]:
    return {
        index
        for index, gpu in enumerate(sample.gpus)
        if gpu.busy_percent is not None and gpu.busy_percent < policy.min_gpu_utilization
    }
