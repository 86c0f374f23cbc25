"""What jobs are doing right now. It is kept in memory only, and bypasses the writer."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from moorage.backends.executor import GpuUsage, Pulling, Usage
from moorage.model.probing import ProbeRecord
from moorage.spec.profiles import UtilizationPolicy

SAMPLE_SECONDS = 10

# The longest `time_window`, and a little more.
_SAMPLES_KEPT = 3700 // SAMPLE_SECONDS
_ENDED_ATTEMPTS_KEPT = 100
_LONGEST_GAP = timedelta(seconds=6 * SAMPLE_SECONDS)


@dataclass(frozen=True, slots=True)
class Sample:
    at: datetime
    usage: Usage
    cpu_percent: int
    """Of one core, since the sample before."""
    gpus: tuple[GpuUsage, ...]


class Vitals:
    def __init__(self) -> None:
        self.pulls: dict[str, Pulling] = {}
        self.probes: dict[str, Sequence[ProbeRecord]] = {}
        self.save_faults: dict[str, str] = {}
        self._samples: dict[str, deque[Sample]] = {}
        self._ended: deque[str] = deque()

    def samples(self, attempt_id: str) -> Sequence[Sample]:
        """Oldest first."""
        return self._samples.get(attempt_id, ())

    def add(
        self,
        attempt_id: str,
        started_at: datetime,
        at: datetime,
        usage: Usage,
        gpus: Sequence[GpuUsage],
    ) -> None:
        samples = self._samples.setdefault(attempt_id, deque(maxlen=_SAMPLES_KEPT))
        since, used = (
            (samples[-1].at, samples[-1].usage.cpu_seconds) if samples else (started_at, 0)
        )
        percent = 100 * (usage.cpu_seconds - used) / max((at - since).total_seconds(), 0.001)
        samples.append(Sample(at, usage, max(round(percent), 0), tuple(gpus)))

    def ended(self, attempt_id: str) -> None:
        self.pulls.pop(attempt_id, None)
        self.save_faults.pop(attempt_id, None)
        if attempt_id in self._samples:
            self._ended.append(attempt_id)
        if len(self._ended) > _ENDED_ATTEMPTS_KEPT:
            self._samples.pop(self._ended.popleft(), None)


def idle_gpu(samples: Sequence[Sample], policy: UtilizationPolicy) -> int | None:
    """The index of a GPU that was seen to be idle all through the window. Unknown is not idle."""
    indexes = range(len(samples[-1].gpus) if samples else 0)
    window = timedelta(seconds=policy.time_window)
    least = policy.min_gpu_utilization
    return next((index for index in indexes if _time_below(samples, index, least) >= window), None)


def _time_below(samples: Sequence[Sample], index: int, percent: int) -> timedelta:
    since = samples[-1].at
    for sample in reversed(samples):
        busy = sample.gpus[index].busy_percent
        if busy is None or busy >= percent or since - sample.at > _LONGEST_GAP:
            break
        since = sample.at
    return samples[-1].at - since
