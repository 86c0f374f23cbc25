"""Format 1, written out by hand because later agents must go on reading it, and its sweep."""

import os
import time

import pytest

from moorage.agent.spool import Spool, StateFolder
from moorage.agent.sweep import KEEP_SECONDS, sweep

MARK = "f00000000000001"


@pytest.fixture
def folder(tmp_path):
    folder = StateFolder(tmp_path)
    folder.create()
    return folder


def add_attempt(folder, attempt_id, *, claimed=True):
    name = f"{attempt_id}.{MARK}.v1"
    (folder.path / "spools" / name).mkdir()
    if claimed:
        (folder.path / "claims" / attempt_id).symlink_to(f"../spools/{name}")
        (folder.path / "jobs" / attempt_id / "work").mkdir(parents=True)
    return folder.path / "spools" / name


FACTS = {
    "none yet": (b"    ", []),
    "lines, then padding": (b'{"kind": "ready"}\n    ', [{"kind": "ready"}]),
    "a line being written": (b'{"kind": "ready"}\n{"ki    ', [{"kind": "ready"}]),
    "a torn line": (b'{"kind": "ready"}\n\0\0\0"}\n', [{"kind": "ready"}]),
}


@pytest.mark.parametrize(("written", "expected"), FACTS.values(), ids=list(FACTS))
def test_facts(folder, written, expected):
    (add_attempt(folder, "job") / "facts").write_bytes(written)
    spool = folder.find_spool("job")
    assert (spool.mark, spool.read_facts()) == (0xF00000000000001, expected)


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="written by a later version"):
        Spool(tmp_path / f"job.{MARK}.v2")


CLAIMS = {"claims/kept", "claims/forgotten", "claims/just-forgotten"}
KEPT = CLAIMS | {"jobs/kept", f"spools/kept.{MARK}.v1"}
SWEEPS = {
    "within the day": (
        KEEP_SECONDS - 600,
        KEPT | {"jobs/just-forgotten", f"spools/unclaimed.{MARK}.v1"},
    ),
    "after a day": (KEEP_SECONDS + 600, KEPT),
}


@pytest.mark.parametrize(("later_seconds", "expected"), SWEEPS.values(), ids=list(SWEEPS))
def test_sweep(folder, later_seconds, expected):
    for attempt_id in ("kept", "forgotten", "just-forgotten"):
        add_attempt(folder, attempt_id)
    add_attempt(folder, "unclaimed", claimed=False)
    (folder.trash / "half-deleted").mkdir()
    folder.forget("forgotten")
    for job in folder.jobs.iterdir():
        os.utime(job, (0, 0))
    folder.forget("just-forgotten")
    sweep(folder, time.time() + later_seconds)
    names = ("claims", "jobs", "spools", "trash")
    assert {f"{a}/{b}" for a in names for b in os.listdir(folder.path / a)} == expected


def test_a_sweep_removes_read_only_folders_and_follows_no_link(folder, tmp_path):
    theirs = tmp_path / "theirs"
    theirs.mkdir(mode=0o500)
    locked = folder.jobs / "job/locked"
    locked.mkdir(parents=True)
    (locked / "link").symlink_to(theirs)
    locked.chmod(0o500)
    sweep(folder, time.time() + 2 * KEEP_SECONDS)
    assert (os.listdir(folder.jobs), theirs.stat().st_mode & 0o777) == ([], 0o500)
