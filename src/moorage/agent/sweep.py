"""Deletes what nobody will ask for again."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .spool import StateFolder, remove_tree

KEEP_SECONDS = 24 * 3600


def sweep(folder: StateFolder, now: float) -> None:
    """Empty the trash, and delete old scratch folders and spools that no live claim leads to."""
    for discarded in folder.trash.iterdir():
        remove_tree(discarded)
    for path in (*folder.jobs.iterdir(), *folder.spools.iterdir()):
        attempt_id = path.name.partition(".")[0]
        if not (folder.claims / attempt_id).exists() and _is_older(path, now - KEEP_SECONDS):
            remove_tree(path)


def _is_older(path: Path, moment: float) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return path.lstat().st_mtime < moment
    return False
