"""Measures what attempts use, from /proc and the control groups."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
from pathlib import Path
from typing import Iterator

from . import processes
from .containers.cgroups import list_members, measure_groups
from .gpus import measure_cards
from .protocol import Measurement, Usage
from .spool import Spool, StateFolder

_CREDENTIALS = struct.Struct("3i")


def measure(folder: StateFolder, root: Path = Path("/")) -> Measurement:
    attempts = {}
    running = list(_find_running(folder))
    members = list_members([container_id for _, _, container_id in running if container_id], root)
    for attempt_id, spool, container_id in running:
        # What ends at this very moment is left out.
        with contextlib.suppress(OSError, LookupError, ValueError):
            if container_id is None:
                attempts[attempt_id] = _measure_processes(_find_supervisor(spool))
            else:
                attempts[attempt_id] = measure_groups(members[container_id][0], container_id, root)
    return {"attempts": attempts, "gpus": measure_cards(root)}


def _find_running(folder: StateFolder) -> Iterator[tuple[str, Spool, str | None]]:
    """Each attempt's id and spool, and the id of its container."""
    for attempt_id in folder.list_attempts():
        with contextlib.suppress(ValueError):
            spool = folder.find_spool(attempt_id)
            facts = spool.read_facts() if spool else []
            if spool and facts and facts[-1]["kind"] == "started":
                yield attempt_id, spool, facts[-1].get("container_id")


def _find_supervisor(spool: Spool) -> int:
    if sys.platform != "linux":
        raise LookupError("only Linux is measured")
    with socket.socket(socket.AF_UNIX) as line:
        line.setblocking(False)
        line.connect(spool.socket_address)
        credentials = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])


def _measure_processes(supervisor: int) -> Usage:
    # A process's time passes to whoever waits for it, and in the end that is the supervisor.
    ticks = _read_ticks(supervisor)[1]
    memory_bytes = 0
    for pid in processes.list_descendants(supervisor):
        with contextlib.suppress(OSError):
            ticks += sum(_read_ticks(pid))
            memory_bytes += _read_memory_bytes(pid)
    return {"cpu_seconds": ticks / os.sysconf("SC_CLK_TCK"), "memory_bytes": memory_bytes}


def _read_ticks(pid: int) -> tuple[int, int]:
    """Its own, and those of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    user, system, childrens_user, childrens_system = map(int, fields[11:15])
    return user + system, childrens_user + childrens_system


def _read_memory_bytes(pid: int) -> int:
    """Its fair share: a data loader's forked workers would count the same pages many times."""
    _, *lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() or [""]
    kib = {name: int(amount) for name, amount, _ in map(str.split, lines)}
    return (kib.get("Pss:", 0) - kib.get("Pss_File:", 0)) * 1024
