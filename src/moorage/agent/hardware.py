"""What this machine lets us use."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Iterator

from .addresses import list_addresses
from .containers.discovery import find_fault
from .gpus import list_cards
from .identity import fingerprint
from .protocol import Machine


def describe(folder: Path, root: Path = Path("/")) -> Machine:
    """`folder` picks the disk, and `root` holds `proc`, `sys`, `etc` and the engines' sockets."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cards, gpu_fault = list_cards(root)
    return {
        "arch": "arm" if os.uname().machine.startswith(("arm", "aarch")) else "x86",
        "cpus": max(1, min([cores, *_cpu_limits(root)])),
        "memory_bytes": min([memory_bytes, *_memory_limits(root)]),
        "disk_bytes": shutil.disk_usage(folder).total,
        "cards": cards,
        "gpu_fault": gpu_fault,
        "engine_fault": find_fault(root),
        "addresses": list_addresses(),
        "fingerprint": fingerprint(root),
    }


def _cpu_limits(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "cpu"):
        words = _read_words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            yield int(words[0]) // int(words[1])


def _memory_limits(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "memory"):
        words = _read_words(group, "memory.max", "memory.limit_in_bytes")
        yield from (int(word) for word in words if word.isdigit())


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Our groups and those above them, in versions 1 and 2: any of them can hold the limit."""
    with contextlib.suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                for each in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / each


def _read_words(folder: Path, *names: str) -> list[str]:
    words = []
    for name in names:
        with contextlib.suppress(OSError):
            words += (folder / name).read_text().split()
    return words
