"""Mounts an attempt's disks in a folder of its own, which is also the record of what to unmount.

Nothing ever deletes in that folder but `rmdir`, so no clean-up can reach a disk's data.
"""

from __future__ import annotations

import contextlib
import errno
import time
from pathlib import Path
from typing import Sequence

from .. import processes
from ..containers.interruption import interruptible
from ..failures import blaming
from ..protocol import Disk
from .probing import await_device, find_file_system
from .tools import Unusable, as_root, check

_APPEAR_SECONDS = 60
_BUSY_SECONDS = 3


def mount_disks(disks: Sequence[Disk], folder: Path) -> list[tuple[str, str]]:
    """Each one's path on the host, and where it is to appear."""
    points: dict[str, Path] = {}
    binds = []
    for disk in disks:
        try:
            with interruptible():
                device = await_device(disk["devices"], _APPEAR_SECONDS)
            if device not in points:
                points[device] = folder / str(len(points))
                with blaming("volumes"):
                    _mount(device, points[device], may_format=disk["may_format"])
        except Unusable as fault:
            raise fault.for_path(disk["path"]) from None
        binds.append((str(points[device]), disk["path"]))
    return binds


def unmount_disks(folder: Path) -> None:
    """Return only once none is mounted. With its mount point gone, a late `mount` fails."""
    with contextlib.suppress(FileNotFoundError):
        for point in list(folder.iterdir()):
            _unmount(point)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _mount(device: str, point: Path, *, may_format: bool) -> None:
    point.mkdir(parents=True)
    found = find_file_system(device)
    if not found:
        if not may_format:
            raise Unusable("is blank, and may not be formatted. Make a file system on it")
        check(as_root("mkfs.ext4", "-q", "-E", "nodiscard", device), "could not be formatted")
    source, kind = found or (device, "ext4")
    check(as_root("mount", "-t", kind, source, str(point)), "could not be mounted")
    if not found:
        # For every user, since the next job's may differ.
        check(as_root("chmod", "777", str(point)), "could not be made writable")
        # Git and databases want an empty folder, and fsck makes this again if it needs it.
        as_root("rmdir", str(point / "lost+found"))


def _unmount(point: Path) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    pauses = processes.growing_pauses()
    while _is_held(point):
        if not as_root("umount", str(point)).returncode:
            continue
        if time.monotonic() > deadline:
            # The job is gone, so a stranger holds it, and may do so for ever.
            as_root("sync", "-f", str(point))
            if not as_root("umount", "-l", str(point)).returncode:
                continue
        time.sleep(next(pauses))


def _is_held(point: Path) -> bool:
    """Removes the mount point if it can."""
    try:
        point.rmdir()
    except OSError as error:
        return error.errno == errno.EBUSY or point.is_mount()
    return False
