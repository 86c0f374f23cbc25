"""Tells a cloud machine's watchdog that the machine is wanted. Other hosts have no such file."""

from __future__ import annotations

import contextlib
import fcntl
import os

from .protocol import ACTIVITY_FILE


def note_request() -> None:
    with contextlib.suppress(OSError):
        os.utime(ACTIVITY_FILE)


def hold_machine() -> None:
    """Keep it up until this process ends, however that happens."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        fcntl.flock(os.open(ACTIVITY_FILE, os.O_RDONLY), fcntl.LOCK_SH)
