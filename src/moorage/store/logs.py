"""Attempts' output, addressed by byte offset.

`ID.log` holds the bytes as the job wrote them. `ID.times` says when they arrived, as records of
two big-endian 64-bit integers: an offset, and the microseconds since 1970 at which output from
that offset on began to arrive. There is at most one record a second.

A log that was cut has the output up to there, a notice, and once the job has ended, the last of its
output. `ID.cut` then has two such integers and the notice: where the cut is, and an offset in the
job's own output from which that last part can still be gathered.
"""

import os
import struct
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from moorage.model.units import megabytes
from moorage.store.files import older_than, sync_folder

KEPT_END_BYTES = 64 * 1024

_RECORD = struct.Struct(">qq")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_TIME_STEP = timedelta(seconds=1)


class LogWriter:
    """It keeps no file open, since a server may follow more jobs than it may open files."""

    def __init__(self, folder: Path, attempt_id: str, quota_bytes: int | None) -> None:
        self._stem = f"{folder}/{attempt_id}"
        self._quota_bytes = quota_bytes
        self.size = _size(f"{self._stem}.log")
        stored_cut = _read(self._cut_file, 0, -1)
        self._stamped_at = _EPOCH
        self.received = self.size
        """How much of the job's output has been dealt with."""
        self._cut_at, self._notice, self._end = 0, b"", b""
        # A loss of power may have kept that file, and not all that came before the cut.
        if stored_cut.endswith(b"]\n") and _RECORD.unpack_from(stored_cut)[0] <= self.size:
            self._cut_at, self.received = _RECORD.unpack_from(stored_cut)
            self._notice = stored_cut[_RECORD.size :]
        elif stored_cut:
            os.unlink(self._cut_file)

    @property
    def is_cut(self) -> bool:
        return bool(self._notice)

    @property
    def _cut_file(self) -> str:
        return f"{self._stem}.cut"

    def append(self, data: bytes, now: datetime) -> None:
        if not self.is_cut:
            quota = self._quota_bytes
            room = len(data) if quota is None else max(quota - self.size, 0)
            self._write(data[:room], now)
            self.received, data = self.size, data[room:]
            if quota is None or not data:
                return
            self.cut(f"it passed the server's log_quota of {megabytes(quota)}", now)
        self.received += len(data)
        self._end = (self._end + data)[-KEPT_END_BYTES:]
        _write_at(self._cut_file, 0, _RECORD.pack(self._cut_at, self.received - len(self._end)))

    def cut(self, cause: str, now: datetime) -> None:
        """From here on, keep only the end."""
        words = f"the output is cut here, because {cause}. Its end follows when the job ends."
        notice = f"\n[moorage: {words}]\n".encode()
        Path(self._cut_file).write_bytes(_RECORD.pack(self.size, self.size) + notice)
        self._cut_at, self._notice = self.size, notice
        self._complete(notice, now)

    def end(self, now: datetime) -> None:
        """All of the job's output has been appended. A silent job has a log too."""
        _write_at(f"{self._stem}.log", self.size, b"")
        if self.is_cut:
            missing = self.received - len(self._end) - self._cut_at
            gap = f"[moorage: {missing:,} bytes are left out.]\n".encode()
            self._complete(self._notice + gap + self._end, now)

    def _complete(self, after_cut: bytes, now: datetime) -> None:
        """An earlier writer may have got some way with the same bytes."""
        self._write(after_cut[self.size - self._cut_at :], now)

    def _write(self, data: bytes, now: datetime) -> None:
        if not data:
            return
        if now - self._stamped_at >= _TIME_STEP:
            times = f"{self._stem}.times"
            # A crash may have cut the last record short.
            end = _size(times) // _RECORD.size * _RECORD.size
            _write_at(times, end, _RECORD.pack(self.size, (now - _EPOCH) // _MICROSECOND))
            self._stamped_at = now
        _write_at(f"{self._stem}.log", self.size, data)
        self.size += len(data)

    def sync(self) -> None:
        """Block until all output is durable."""
        if self.size:
            for path in (f"{self._stem}.log", f"{self._stem}.times"):
                with open(path, "ab") as file:
                    os.fsync(file.fileno())
            sync_folder(Path(self._stem).parent)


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
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder

    def writer(self, attempt_id: str, quota_bytes: int | None = None) -> LogWriter:
        return LogWriter(self._folder, attempt_id, quota_bytes)

    def has(self, attempt_id: str) -> bool:
        return self._log(attempt_id).exists()

    def unchanged_since(self, time: datetime) -> list[str]:
        """The ids of attempts."""
        return [path.stem for path in older_than(self._folder.glob("*.log"), time)]

    def size(self, attempt_id: str) -> int:
        return _size(self._log(attempt_id))

    def read(self, attempt_id: str, offset: int, limit_bytes: int) -> bytes:
        return _read(self._log(attempt_id), offset, limit_bytes)

    def timeline(self, attempt_id: str) -> Timeline:
        size = self.size(attempt_id)
        data = _read(self._times(attempt_id), 0, -1)
        records: list[tuple[int, int]] = []
        for record in _RECORD.iter_unpack(data[: len(data) - len(data) % _RECORD.size]):
            if not records or record[0] >= records[-1][0]:  # Or else a replaced server wrote it.
                records.append(record)
        times = [_EPOCH + microseconds * _MICROSECOND for _, microseconds in records]
        return Timeline([offset for offset, _ in records], times, size)

    def remove(self, attempt_id: str) -> None:
        # The log goes last, since that is what a later sweep looks for.
        for file in (self._cut, self._times, self._log):
            file(attempt_id).unlink(missing_ok=True)

    def _cut(self, attempt_id: str) -> Path:
        return self._folder / f"{attempt_id}.cut"

    def _log(self, attempt_id: str) -> Path:
        return self._folder / f"{attempt_id}.log"

    def _times(self, attempt_id: str) -> Path:
        return self._folder / f"{attempt_id}.times"


def _size(path: Path | str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _write_at(path: str, offset: int, data: bytes) -> None:
    """Not appending: a server that has been replaced may yet write what its successor has."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)


def _read(path: Path | str, offset: int, limit_bytes: int) -> bytes:
    """An attempt that has not begun has no files, and reads as empty."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(limit_bytes)
    except FileNotFoundError:
        return b""
