"""What the agent keeps on disk: format 1.

Supervisors outlive upgrades, so every later agent must read this format and give its orders.

    claims/ID             a link to the attempt's spool; one that leads nowhere is a tombstone
    spools/ID.MARK.v1/    MARK is 15 hex digits that all processes of the attempt carry
        facts             lines of JSON (`protocol.Fact`), then a padding of spaces
        output            the job's bytes
        socket            accepts connections as long as the supervisor lives (see `doorbell`)
        key               the repo's private key, while Git needs it
        pulling           JSON (`protocol.Progress`), once an image has had to be fetched
    containers/ID         the engine may have containers of this attempt (see `leftovers`)
    disks/ID/N            where a disk of this attempt may be mounted (see `mounting`)
    epochs/N              the latest server to have been here (see `epochs`)
    jobs/ID/              work/ (the scratch folder), venv/ and hostfile; or a container's stage/
    trash/                spools being deleted

A claim is made by one exclusive system call and never removed, so an id is used once, however
many agents race or crash. A supervisor makes its own claim, so none is left without one.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
from pathlib import Path

from .protocol import Fact, Progress, check_attempt_id

_FORMAT_SUFFIX = ".v1"
_FACTS_RESERVED_BYTES = 8192


class Spool:
    def __init__(self, path: Path) -> None:
        if path.suffix != _FORMAT_SUFFIX:
            raise ValueError(f"{path} was written by a later version of Moorage")
        self.path = path
        self.facts = path / "facts"
        self.output = path / "output"
        self.key = path / "key"
        self.pulling = path / "pulling"

    @property
    def mark(self) -> int:
        return int(self.path.name.split(".")[1], 16)

    @property
    def socket_address(self) -> str:
        # Addresses hold about 100 bytes. This is short because we work in the state folder.
        return f"spools/{self.path.name}/socket"

    def read_facts(self) -> list[Fact]:
        facts = []
        with contextlib.suppress(FileNotFoundError, ValueError):  # Power loss can tear a line.
            for line in self.facts.read_bytes().split(b"\n")[:-1]:
                facts.append(json.loads(line))
        return facts

    def read_pulling(self) -> Progress | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            done_bytes, total_bytes = json.loads(self.pulling.read_bytes())
            return done_bytes, total_bytes
        return None

    def read_output(self, offset: int, limit_bytes: int) -> bytes:
        with contextlib.suppress(FileNotFoundError), self.output.open("rb", buffering=0) as output:
            return os.pread(output.fileno(), limit_bytes, offset)
        return b""


class SpoolWriter:
    """The supervisor's side of a spool."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        spool.path.mkdir()
        self._output = spool.output.open("xb", buffering=0)
        self._facts = spool.facts.open("xb")
        # Taking the room now lets the ending be recorded on a full disk.
        self._facts.write(b" " * _FACTS_RESERVED_BYTES)
        self._facts.seek(0)

    def append_output(self, data: bytes) -> None:
        while data:
            data = data[self._output.write(data) :]

    def sync_output(self) -> None:
        os.fsync(self._output.fileno())
        sync_folder(self._spool.path)
        sync_folder(self._spool.path.parent)

    def record_pulling(self, progress: Progress) -> None:
        draft = self._spool.pulling.with_suffix(".draft")
        with contextlib.suppress(OSError):  # On a full disk the pull has its own story to tell.
            draft.write_text(json.dumps(progress))
            draft.replace(self._spool.pulling)

    def record(self, fact: Fact) -> None:
        self._facts.write(json.dumps(fact).encode() + b"\n")
        self._facts.flush()
        os.fsync(self._facts.fileno())


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.claims = path / "claims"
        self.spools = path / "spools"
        self.containers = path / "containers"
        self.disks = path / "disks"
        self.epochs = path / "epochs"
        self.jobs = path / "jobs"
        self.trash = path / "trash"

    def create(self) -> None:
        for folder in (
            self.claims,
            self.spools,
            self.containers,
            self.epochs,
            self.jobs,
            self.trash,
        ):
            folder.mkdir(mode=0o700, exist_ok=True)

    def name_spool(self, attempt_id: str) -> Spool:
        # The leading digit keeps a mark far from any limit that a person would set.
        mark = f"f{os.urandom(7).hex()}"
        return Spool(self.spools / f"{check_attempt_id(attempt_id)}.{mark}{_FORMAT_SUFFIX}")

    def claim(self, attempt_id: str, spool: Spool | None) -> bool:
        """Take an id for a spool, or for a tombstone. False if it was already taken."""
        target = f"../spools/{spool.path.name}" if spool else "../spools/none"
        try:
            os.symlink(target, self._claim_path(attempt_id))
        except FileExistsError:
            return False
        sync_folder(self.claims)
        return True

    def is_claimed(self, attempt_id: str) -> bool:
        return self._claim_path(attempt_id).is_symlink()

    def find_spool(self, attempt_id: str) -> Spool | None:
        claim = self._claim_path(attempt_id)
        if not claim.exists():
            return None
        return Spool(self.spools / os.path.basename(os.readlink(claim)))

    def list_attempts(self) -> list[str]:
        candidates = {name.partition(".")[0] for name in os.listdir(self.spools)}
        return sorted(name for name in candidates if (self.claims / name).exists())

    def forget(self, attempt_id: str) -> None:
        """Turn a claim into a tombstone, and start the clock on its scratch folder."""
        spool = self.find_spool(attempt_id)
        if spool:
            with contextlib.suppress(FileNotFoundError):
                os.utime(self.jobs / attempt_id)
            with contextlib.suppress(FileNotFoundError):
                spool.path.rename(self.trash / spool.path.name)
        for discarded in self.trash.glob(f"{attempt_id}.*"):
            remove_tree(discarded)

    def _claim_path(self, attempt_id: str) -> Path:
        return self.claims / check_attempt_id(attempt_id)


def remove_tree(path: Path) -> None:
    """Delete as much as this user can, read-only folders included, and follow no link."""
    _make_writable(str(path))
    for parent, folders, _ in os.walk(path):
        for folder in folders:
            _make_writable(os.path.join(parent, folder))
    shutil.rmtree(path, ignore_errors=True)


def _make_writable(folder: str) -> None:
    with contextlib.suppress(OSError):
        if not os.path.islink(folder):
            os.chmod(folder, stat.S_IRWXU)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
