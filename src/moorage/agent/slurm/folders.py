"""What a login node and the compute nodes tell each other through their shared folder: format 1.

It is an agent's state folder (see `spool`), with other spools and one more part:

    spools/ID.MARK.v1/
        seat              JSON: the allocation's id and request, the rank, and the door's secrets
        launch, UPLOAD    JSON with secrets, and the files that it names. The node deletes the first
        revision          JSON: the command, variables and peers that came with the release
        orders            lines of JSON, from the login node
        report            from the node: the length of the output, then lines of JSON (`Fact`)
        output            the job's bytes
        waiting, verdict  what the server has learned from Slurm
    allocations/ID/
        request           JSON (`Request`)
        seats/RANK        a link with the name of that member's spool
        submitted         made before `sbatch` is run, by whoever then runs it
        receipt           JSON: what `sbatch` said, the job's id, and the nodes that were avoided
        withdrawal        why we cancelled it while it was pending
        log               the batch job's own output

NFS remembers for a minute that a name is missing, but opening a file shows all that was synced.
So every file that crosses machines exists before `sbatch`, has one writer, and is opened anew for
each look. Pages may arrive out of order, so output counts only up to the reported length.
"""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from ..protocol import check_attempt_id
from ..spool import Spool, StateFolder
from .protocol import Fact

LENGTH_BYTES = 20


class SharedSpool(Spool):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.attempt_id = path.name.partition(".")[0]
        self.seat = path / "seat"
        self.launch = path / "launch"
        self.revision = path / "revision"
        self.orders = path / "orders"
        self.report = path / "report"
        self.waiting = path / "waiting"
        self.verdict = path / "verdict"

    def read_report(self) -> tuple[int, list[Fact]]:
        content = read_bytes(self.report)
        length = content[:LENGTH_BYTES]
        return int(length) if length.isdigit() else 0, _whole_lines(content[LENGTH_BYTES:])

    def read_orders(self) -> list[Any]:
        return _whole_lines(read_bytes(self.orders))

    def give_order(self, order: dict[str, Any]) -> None:
        write(self.orders, json.dumps(order).encode() + b"\n", os.O_APPEND)


class Allocation:
    def __init__(self, state: StateFolder, allocation_id: str) -> None:
        self.id = allocation_id
        self.path = state.path / "allocations" / check_attempt_id(allocation_id)
        self.request = self.path / "request"
        self.seats = self.path / "seats"
        self.submitted = self.path / "submitted"
        self.receipt = self.path / "receipt"
        self.withdrawal = self.path / "withdrawal"
        self.log = self.path / "log"
        self._spools = state.spools

    def spool_of(self, rank: str) -> SharedSpool:
        return SharedSpool(self._spools / os.readlink(self.seats / rank))

    def list_spools(self) -> list[SharedSpool]:
        """Those of forgotten members too, which no longer exist."""
        with contextlib.suppress(FileNotFoundError):
            return [self.spool_of(rank) for rank in sorted(os.listdir(self.seats), key=int)]
        return []


def write(path: Path, content: bytes, flags: int = os.O_TRUNC) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def publish(path: Path, value: Any) -> None:
    """Nobody sees a part of it. Only for a file that no other machine is waiting for."""
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        write(draft, json.dumps(value).encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def read_json(path: Path) -> Any:
    return json.loads(read_bytes(path) or "null")


def pause_after(quiet_seconds: float) -> float:
    """Between looks at a file: short while things happen, and easy on the file server otherwise."""
    return min(max(quiet_seconds / 10, 0.02), 1.0)


def _whole_lines(content: bytes) -> list[Any]:
    values = []
    with contextlib.suppress(ValueError):  # The rest has yet to arrive.
        for line in content.split(b"\n")[:-1]:
            values.append(json.loads(line))
    return values
