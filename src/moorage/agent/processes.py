"""Finds and signals all the processes of an attempt.

While its supervisor lives they are that process's descendants: as a child subreaper it inherits
every orphan. If it dies they are found by their mark, a number kept as the limit on file locks.
Linux has not enforced that limit since 2.4, but hands it down through `fork`, `exec`, `setsid`
and a cleared environment. A stranger that reuses a pid does not carry it.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from typing import Iterable, Iterator, NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10
_FREEZE_SECONDS = 1.0

if sys.platform == "linux":
    _prctl = ctypes.CDLL(None).prctl
    _prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


class _Process(NamedTuple):
    pid: int
    parent: int
    state: str


def adopt_descendants(mark: int) -> None:
    """Inherit the orphans of this process's children, and mark them all."""
    if sys.platform == "linux":
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        _, hard_limit = resource.getrlimit(_RLIMIT_LOCKS)
        if hard_limit == resource.RLIM_INFINITY:
            resource.setrlimit(_RLIMIT_LOCKS, (mark, hard_limit))


def terminate_descendants() -> None:
    """Send one SIGTERM to each descendant, and none to what their handlers go on to start."""
    frozen = _freeze_descendants()
    send_signal(frozen, signal.SIGTERM)
    # Children first, so that no shell sees a stopped child and takes it for Ctrl-Z.
    send_signal(reversed(frozen), signal.SIGCONT)


def kill_descendants() -> None:
    send_signal(list_descendants(os.getpid()), signal.SIGKILL)


def list_descendants(ancestor: int) -> list[int]:
    """Parents come before their children."""
    return [process.pid for process in _descendants(ancestor)]


def kill_marked(mark: int) -> None:
    """Return once no process with this mark is left."""
    for pause in growing_pauses():
        marked = [process.pid for process in _list_processes() if _has_mark(process.pid, mark)]
        if not marked:
            return
        send_signal(marked, signal.SIGKILL)
        time.sleep(pause)


def growing_pauses() -> Iterator[float]:
    """Seconds between rounds of SIGKILL: a process stuck in a driver can outlast many."""
    pause = 0.005
    while True:
        yield pause
        pause = min(pause * 2, 5.0)


def restore_signals() -> None:
    """Before an `exec`, since a program would inherit what Python ignores."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def as_shell_status(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _freeze_descendants() -> list[int]:
    """Stop them all, parents first, so that none can fork a child that misses a signal."""
    frozen: dict[int, None] = {}
    were_still = False
    deadline = time.monotonic() + _FREEZE_SECONDS
    while True:
        descendants = _descendants(os.getpid())
        newcomers = [process.pid for process in descendants if process.pid not in frozen]
        send_signal(newcomers, signal.SIGSTOP)
        frozen.update(dict.fromkeys(newcomers))
        if (were_still and not newcomers) or time.monotonic() > deadline:
            return list(frozen)
        were_still = not newcomers and all(process.state != "R" for process in descendants)


def _descendants(ancestor: int) -> list[_Process]:
    children: dict[int, list[_Process]] = {}
    for process in _list_processes():
        children.setdefault(process.parent, []).append(process)
    found = children.pop(ancestor, [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def _list_processes() -> Iterator[_Process]:
    if sys.platform != "linux":
        for line in subprocess.check_output(["ps", "-axo", "pid=,ppid=,state="]).splitlines():
            pid, parent, state = line.split()
            yield _Process(int(pid), int(parent), state[:1].decode())
        return
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
                # The fields that follow the program's name, which may hold anything.
                fields = stat.read(1024).rpartition(b")")[2].split()
        except OSError:
            continue
        state, parent, threads = fields[0], fields[1], fields[17]
        if state != b"Z" or int(threads) > 1:
            yield _Process(int(name), int(parent), state.decode())


def _has_mark(pid: int, mark: int) -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark
    return False


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
