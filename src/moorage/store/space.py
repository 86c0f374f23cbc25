"""Keeping room on the data folder's disk for what frees more: stopping and deleting runs."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from moorage.model.units import megabytes
from moorage.store.errors import StoreError

RESERVE_BYTES = 8 * 1024**2


class Space:
    """New work stops at the floor, and output at half of it.

    Others may fill the disk all the same, so a file holds some of it in reserve.
    """

    def __init__(self, folder: Path, floor_bytes: int = 0) -> None:
        self._folder = folder
        self._floor_bytes = floor_bytes
        self._reserve = folder / "reserve"

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free

    @property
    def has_room_for_output(self) -> bool:
        return self.free_bytes >= self._floor_bytes // 2

    def require_room_for_new_work(self) -> None:
        if (free_bytes := self.free_bytes) < self._floor_bytes:
            raise StoreError(
                f"its disk has {megabytes(free_bytes)} free, and new work needs"
                f" {megabytes(self._floor_bytes)}. Free some, as with: moorage delete RUN"
            )

    def keep_reserve(self) -> None:
        can_allocate = hasattr(os, "posix_fallocate")  # Not on macOS.
        if can_allocate and self.free_bytes >= self._floor_bytes + 2 * RESERVE_BYTES:
            with self._reserve.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)

    def release_reserve(self) -> bool:
        """Only if the disk is full. Returns whether that made room."""
        with suppress(OSError):
            if self.free_bytes < RESERVE_BYTES:
                self._reserve.unlink()
                return True
        return False
