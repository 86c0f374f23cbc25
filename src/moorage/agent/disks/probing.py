"""Finds a device, and works out what it holds. Nothing here writes to it."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple, Sequence

from .tools import Unusable, as_root, check

_POLL_SECONDS = 0.05
_PARTITION_SECONDS = 2
_NOTHING_FOUND = 2
_AMBIGUOUS = 8
_UNREADABLE = "could not be examined"

# All of a large disk would take hours: this reads 32 MiB at each end, and 1024 samples between.
# A new disk reads as zeros all through, or if the cloud encrypts it, as noise all through.
_LOOK_FOR_DATA = """
import sys
with open(sys.argv[1], "rb", buffering=0) as disk:
    size, edge, piece = disk.seek(0, 2), 32 << 20, 64 << 10
    starts = {*range(0, min(edge, size), piece), *range(max(size - edge, 0), size, piece)}
    is_zeros = is_noise = size > 0
    for start in sorted(starts.union(size * n // 1024 // piece * piece for n in range(1024))):
        disk.seek(start)
        data = disk.read(piece)
        is_zeros = is_zeros and data == bytes(min(piece, size - start))
        is_noise = is_noise and len(set(data)) == 256 and data.count(0) < len(data) // 128
        if not (is_zeros or is_noise):
            sys.exit()
print("blank")
"""


class FileSystem(NamedTuple):
    device: str
    kind: str


def await_device(paths: Sequence[str], patience_seconds: float) -> str:
    """The first that exists, with its links resolved."""
    found = _poll(lambda: [path for path in paths if os.path.exists(path)], patience_seconds)
    if not found:
        raise Unusable(f"did not appear within {patience_seconds:g}s as {' or '.join(paths)}")
    if not Path(found[0]).is_block_device():
        raise Unusable(f"should be {found[0]}, which is not a block device")
    return os.path.realpath(found[0])


def find_file_system(device: str) -> FileSystem | None:
    """None only if the device is positively blank."""
    signs = _probe(device)
    expects_partitions = "PTTYPE" in signs and "TYPE" not in signs
    # The kernel shows a new disk a moment before its partitions.
    partitions = _poll(lambda: _list_partitions(device), _PARTITION_SECONDS * expects_partitions)
    if partitions or expects_partitions:
        if len(partitions) != 1:
            raise Unusable(f"has {len(partitions)} partitions, and only a sole one can be mounted")
        device = await_device(partitions, _PARTITION_SECONDS)
        signs = _probe(device)
    if signs.get("USAGE") == "filesystem":
        _refuse_if_mounted(device)
        return FileSystem(device, signs["TYPE"])
    if "TYPE" in signs:
        raise Unusable(f"holds {signs['TYPE']}, which is not a file system")
    if partitions:
        raise Unusable("has a partition with no file system. Make one on it, or use another")
    looked = as_root(sys.executable, "-I", "-S", "-c", _LOOK_FOR_DATA, device)
    if check(looked, _UNREADABLE) != "blank\n":
        raise Unusable("has no file system, but is not blank. Make one on it, or use another")
    return None


def _probe(device: str) -> dict[str, str]:
    done = as_root("blkid", "-p", "-o", "export", device)
    if done.returncode == _NOTHING_FOUND and not done.stderr:
        return {}
    if done.returncode == _AMBIGUOUS:
        raise Unusable("has the signatures of several file systems. `wipefs` lists them")
    lines = check(done, _UNREADABLE).splitlines()
    return dict(line.partition("=")[::2] for line in lines)


def _list_partitions(device: str) -> list[str]:
    marks = Path("/sys/dev/block", _number(device)).glob("*/partition")
    return [f"/dev/{mark.parent.name}" for mark in marks]


def _refuse_if_mounted(device: str) -> None:
    """A name that a cloud reports can turn out to be one of the host's own disks."""
    number = _number(device)
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        if fields[2] == number:
            raise Unusable(f"is already mounted on the host, at {fields[4]}")


def _number(device: str) -> str:
    number = os.stat(device).st_rdev
    return f"{os.major(number)}:{os.minor(number)}"


def _poll(look: Callable[[], list[str]], patience_seconds: float) -> list[str]:
    deadline = time.monotonic() + patience_seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return found
