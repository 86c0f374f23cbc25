"""Once a server has taken over, those that were active before it are refused."""

from __future__ import annotations

import contextlib
import os

from .spool import StateFolder


class Superseded(Exception):
    pass


def admit(folder: StateFolder, epoch: int) -> None:
    """The highest name in the folder counts, so agents that race need no lock."""
    known = [int(name) for name in os.listdir(folder.epochs) if name.isdigit()]
    if epoch < max(known, default=0):
        raise Superseded(
            "a later server has taken over. If none has, as after a restore with the clock set"
            f" back, empty {folder.epochs} on this host"
        )
    if epoch not in known:
        with contextlib.suppress(OSError):  # On a full disk, jobs must still be stopped.
            (folder.epochs / str(epoch)).touch()
            for earlier in known:
                (folder.epochs / str(earlier)).unlink()
