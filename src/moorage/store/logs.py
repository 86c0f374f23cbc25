"""Attempts' output, addressed by byte offset.

`ID.log` holds the bytes as the job wrote them. `ID.times` says when they arrived, as records of
two big-endian 64-bit integers: an offset, and the microseconds since 1970 at which output from
that offset on began to arrive. There is at most one record a second.
"""

import os
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from moorage.store.files import sync_folder

_RECORD = struct.Struct(">qq")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TIME_STEP = timedelta(seconds=1)


class LogWriter:
    def __init__(self, log: Path, times: Path) -> None:
        self._log = log.open("ab")
        self._times = times.open("ab")
        # A crash may have cut the last record short.
        self._times.truncate(self._times.tell() - self._times.tell() % _RECORD.size)
        self._stamped_at = _EPOCH

    @property
    def size(self) -> int:
        return self._log.tell()

    def append(self, data: bytes, now: datetime) -> None:
        if now - self._stamped_at >= _TIME_STEP:
            self._stamped_at = now
            self._times.write(_RECORD.pack(self.size, (now - _EPOCH) // _MICROSECOND))
            self._times.flush()
        self._log.write(data)
        self._log.flush()

    def sync(self) -> None:
        """Block until all output is durable."""
        if self.size:
            os.fsync(self._log.fileno())
            os.fsync(self._times.fileno())
            sync_folder(Path(self._log.name).parent)

    def close(self) -> None:
        with self._times:
            self._log.close()


@dataclass(frozen=True, slots=True)
class Timeline:
    """When each part of a log arrived."""

    offsets: list[int]
    times: list[datetime]
    size: int

    def time_at(self, offset: int) -> datetime:
        return self.times[bisect_right(self.offsets, offset) - 1] if self.times else _EPOCH

    def offset_at(self, time: datetime) -> int:
        """Where the output that arrived from `time` on begins."""
        index = bisect_left(self.times, time)
        return min(self.offsets[index], self.size) if index < len(self.offsets) else self.size


class Logs:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    @contextmanager
    def writer(self, attempt_id: str) -> Iterator[LogWriter]:
        with closing(LogWriter(self._log(attempt_id), self._times(attempt_id))) as writer:
            yield writer

    def size(self, attempt_id: str) -> int:
        try:
            return self._log(attempt_id).stat().st_size
        except FileNotFoundError:
            return 0

    def read(self, attempt_id: str, offset: int, limit_bytes: int) -> bytes:
        return _read(self._log(attempt_id), offset, limit_bytes)

    def timeline(self, attempt_id: str) -> Timeline:
        size = self.size(attempt_id)
        data = _read(self._times(attempt_id), 0, -1)
        records = list(_RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size]))
        times = [_EPOCH + microseconds * _MICROSECOND for _, microseconds in records]
        return Timeline([offset for offset, _ in records], times, size)

    def remove(self, attempt_id: str) -> None:
        self._log(attempt_id).unlink(missing_ok=True)
        self._times(attempt_id).unlink(missing_ok=True)

    def _log(self, attempt_id: str) -> Path:
        return self._folder / f"{attempt_id}.log"

    def _times(self, attempt_id: str) -> Path:
        return self._folder / f"{attempt_id}.times"


def _read(path: Path, offset: int, limit_bytes: int) -> bytes:
    """An attempt that has not begun has no files, and reads as empty."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(limit_bytes)
    except FileNotFoundError:
        return b""
