"""Finds a container's processes and what they use, without asking its engine.

Docker and Podman both put the container's id into the name of its control group.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Collection, Iterator

from ..protocol import Usage


def list_members(container_ids: Collection[str], root: Path = Path("/")) -> dict[str, list[int]]:
    """The processes of each container that has any."""
    members: dict[str, list[int]] = {}
    for process in (root / "proc").glob("[0-9]*") if container_ids else ():
        with contextlib.suppress(OSError):
            membership = (process / "cgroup").read_text()
            for container_id in container_ids:
                # Podman's monitor has a group beside the container's, named after it.
                is_inside = container_id in membership.replace(f"conmon-{container_id}", "")
                if is_inside and "\nState:\tZ" not in (process / "status").read_text():
                    members.setdefault(container_id, []).append(int(process.name))
    return members


def measure_groups(member: int, container_id: str, root: Path = Path("/")) -> Usage:
    groups = dict(_find_groups(member, container_id, root))
    if "memory" in groups:
        cpu_seconds = int((groups["cpuacct"] / "cpuacct.usage").read_text()) / 1e9
        used_bytes = int((groups["memory"] / "memory.usage_in_bytes").read_text())
        idle_bytes = _read_counters(groups["memory"] / "memory.stat")["total_inactive_file"]
    else:
        cpu_seconds = _read_counters(groups[""] / "cpu.stat")["usage_usec"] / 1e6
        used_bytes = int((groups[""] / "memory.current").read_text())
        idle_bytes = _read_counters(groups[""] / "memory.stat")["inactive_file"]
    return {"cpu_seconds": cpu_seconds, "memory_bytes": max(used_bytes - idle_bytes, 0)}


def count_memory_kills(container_id: str, root: Path = Path("/")) -> int:
    """Only while it has a process. Some engines never record them, and others do too late."""
    for member in list_members([container_id], root).get(container_id, ()):
        kills = read_memory_kills(member, container_id, root)
        if kills is not None:
            return kills
    return 0


def read_memory_kills(member: int, group_name: str, root: Path = Path("/")) -> int | None:
    """Of the first group on the way to `member` whose name has `group_name` in it."""
    with contextlib.suppress(OSError, LookupError, ValueError):
        groups = dict(_find_groups(member, group_name, root))
        if "memory" in groups:
            return _read_counters(groups["memory"] / "memory.oom_control")["oom_kill"]
        return _read_counters(groups[""] / "memory.events")["oom_kill"]
    return None


def _find_groups(member: int, container_id: str, root: Path) -> Iterator[tuple[str, Path]]:
    """By controller, which is "" in version 2. The member may be in a group further down."""
    for line in (root / f"proc/{member}/cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        before, found, after = name.lstrip("/").partition(container_id)
        if found:
            group = root / "sys/fs/cgroup" / controllers / (before + found + after.split("/")[0])
            yield from ((controller, group) for controller in controllers.split(","))


def _read_counters(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}
