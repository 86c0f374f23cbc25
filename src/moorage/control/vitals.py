"""What jobs are doing right now. It is kept in memory only, and bypasses the writer."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime

from moorage.backends.executor import Pulling
from moorage.control.samples import Sample, Series
from moorage.model.hardware import MIB
from moorage.model.probing import ProbeRecord

_BYTES_OF_ALL_SERIES = 64 * MIB
_ENDED_ATTEMPTS_KEPT = 100


class Vitals:
    def __init__(self) -> None:
        self.pulls: dict[str, Pulling] = {}
        self.probes: dict[str, Sequence[ProbeRecord]] = {}
        self.save_faults: dict[str, str] = {}
        self._series: dict[str, Series] = {}
        self._ended: deque[str] = deque()

    @property
    def bytes_for_each_series(self) -> int:
        return _BYTES_OF_ALL_SERIES // max(len(self._series), 1)

    def newest_samples(self, attempt_id: str) -> Iterator[Sample]:
        series = self._series.get(attempt_id)
        return series.newest_first() if series else iter(())

    def series_of(self, attempt_id: str, started_at: datetime, gpus: int) -> Series:
        if attempt_id not in self._series:
            self._series[attempt_id] = Series(started_at, gpus)
        return self._series[attempt_id]

    def ended(self, attempt_id: str) -> None:
        self.pulls.pop(attempt_id, None)
        self.save_faults.pop(attempt_id, None)
        if attempt_id in self._series:
            self._ended.append(attempt_id)
        if len(self._ended) > _ENDED_ATTEMPTS_KEPT:
            self._series.pop(self._ended.popleft(), None)
