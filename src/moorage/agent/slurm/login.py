"""What the server can ask for on a login node. It decides nothing, and ends with the connection."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
import shutil
import time
import zlib
from typing import IO, Any, Mapping

from ..forking import in_child
from ..operations import FolderOperations, Reply
from ..protocol import CHUNK_BYTES, Launch
from ..spool import StateFolder, remove_tree
from . import commands
from .door import open_session
from .folders import (
    LENGTH_BYTES,
    Allocation,
    SharedSpool,
    pause_after,
    publish,
    read_bytes,
    read_json,
    write,
)
from .protocol import Door, Dossier, Member, News, Request, Verdict

_LOG_TAIL_BYTES = 4096


class LoginOperations(FolderOperations):
    def __init__(self, folder: StateFolder) -> None:
        super().__init__(folder)
        self._environment = commands.find_environment()
        self._readers: dict[str, set[asyncio.Event]] = {}

    async def survey(self) -> Reply:
        return Reply(await in_child(lambda: commands.survey(self._environment)))

    async def run(self, arguments: list[str]) -> Reply:
        """The body is the output, compressed: that about a large cluster exceeds a frame."""

        def work() -> Any:
            environment = {**self._environment, "SLURM_TIME_FORMAT": "%s"}
            outcome, output = commands.run(arguments, environment)
            return outcome, base64.b64encode(zlib.compress(output, 1)).decode()

        outcome, output = await in_child(work)
        return Reply(outcome, base64.b64decode(output))

    async def start(
        self,
        attempt_id: str,
        launch: Launch,
        uploads: list[str],
        allocation_id: str,
        rank: int,
        request: Request,
    ) -> Reply:
        with contextlib.ExitStack() as stack:
            files = {name: stack.enter_context(self._uploads.pop(name)) for name in uploads}
            if not self._folder.is_claimed(attempt_id):
                seat = {
                    "allocation": allocation_id,
                    "rank": rank,
                    "request": request,
                    "password": os.urandom(16).hex(),
                    "countersign": os.urandom(16).hex(),
                }
                self._make_spool(attempt_id, launch, files, seat)
        return await self.resume(attempt_id)

    async def resume(self, attempt_id: str) -> Reply:
        """Finish a start that may have been cut short. The result is its allocation's id."""
        self._find_or_bury(attempt_id)
        spool = self._find(attempt_id)
        if not spool:
            return Reply()
        allocation = self._take_seat(spool)
        await self._submit_if_whole(allocation)
        return Reply(allocation.id)

    async def release(self, attempt_id: str, revision: Any) -> Reply:
        spool = self._find(attempt_id)
        if spool and not any(order["order"] == "release" for order in spool.read_orders()):
            write(spool.revision, json.dumps(revision).encode())
            spool.give_order({"order": "release"})
            self._wake_readers(attempt_id)
        return Reply()

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> Reply:
        self._find_or_bury(attempt_id)
        spool = self._find(attempt_id)
        if spool:
            order = {"order": "stop", "grace_seconds": grace_seconds, "at": time.time()}
            try:
                spool.give_order(order)
            except OSError:  # A job that has filled the quota must not be beyond stopping.
                if not await self._cancel(spool):
                    raise
            self._wake_readers(attempt_id)
        return await self.resume(attempt_id)

    async def read(
        self, attempt_id: str, offset: int, facts_seen: int, waiting_seen: str | None
    ) -> Reply:
        """Wait until there is news of an attempt. The result is None if it is unknown."""
        spool = self._find(attempt_id)
        stirred = asyncio.Event()
        self._readers.setdefault(attempt_id, set()).add(stirred)
        quiet_since = time.monotonic()
        try:
            while spool and spool.path.exists():
                news, output = _read_news(spool, offset)
                news["facts"] = news["facts"][facts_seen:]
                is_explained = news["waiting"] not in (None, waiting_seen)
                if output or news["facts"] or news["verdict"] or is_explained:
                    return Reply(news, output)
                with contextlib.suppress(asyncio.TimeoutError):
                    pause = pause_after(time.monotonic() - quiet_since)
                    await asyncio.wait_for(stirred.wait(), pause)
                    stirred.clear()
                    quiet_since = time.monotonic()
            return Reply()
        finally:
            self._readers[attempt_id].discard(stirred)
            if not self._readers[attempt_id]:
                del self._readers[attempt_id]

    async def inspect(self, allocation_id: str) -> Reply:
        """Its `Dossier`, or None once all its members are forgotten."""
        allocation = Allocation(self._folder, allocation_id)
        present = [spool for spool in allocation.list_spools() if spool.path.exists()]
        if not present:
            return Reply()
        receipt, job_id, avoided = read_json(allocation.receipt) or (None, None, [])
        dossier = Dossier(
            request=read_json(allocation.request),
            members=[_read_member(spool) for spool in present],
            submitted_at=_when_made(allocation),
            receipt=receipt,
            job_id=job_id,
            avoided_nodes=avoided,
            withdrawal=read_json(allocation.withdrawal),
            log=read_bytes(allocation.log)[-_LOG_TAIL_BYTES:].decode(errors="replace"),
            now=time.time(),
        )
        return Reply(dossier)

    async def explain(self, attempt_ids: list[str], waiting: str) -> Reply:
        for spool in filter(None, map(self._find, attempt_ids)):
            with contextlib.suppress(OSError):  # Not worth the connection that all jobs share.
                publish(spool.waiting, waiting)
            self._wake_readers(spool.attempt_id)
        return Reply()

    async def note_withdrawal(self, allocation_id: str, withdrawal: tuple[str, str]) -> Reply:
        publish(Allocation(self._folder, allocation_id).withdrawal, withdrawal)
        return Reply()

    async def conclude(self, verdicts: dict[str, Verdict]) -> Reply:
        for spool in filter(None, map(self._find, verdicts)):
            if not spool.verdict.exists():
                # Should a job that we took for gone start after all, it finds nothing to run.
                spool.launch.unlink(missing_ok=True)
                spool.revision.unlink(missing_ok=True)
                publish(spool.verdict, verdicts[spool.attempt_id])
                self._wake_readers(spool.attempt_id)
        return Reply()

    async def locate(self, attempt_id: str) -> Reply:
        """The attempt's `Door`, or None unless it runs."""
        spool = self._find(attempt_id)
        facts = {fact["kind"]: fact for fact in spool.read_report()[1]} if spool else {}
        if not spool or "started" not in facts or "ended" in facts or spool.verdict.exists():
            return Reply()
        bound, seat = facts["bound"], read_json(spool.seat)
        door = Door(
            address=bound["address"],
            port=bound["door"],
            password=seat["password"],
            countersign=seat["countersign"],
        )
        return Reply(door)

    async def open_tunnel(self, attempt_id: str, name: str, body: bytes) -> Reply:
        """To a new session of the attempt. It has ended unless that runs."""
        door = (await self.locate(attempt_id)).result
        tunnel = await open_session(door) if door else None
        if tunnel:
            self._tunnels[name] = tunnel
        return await self.write_tunnel(name, body)

    async def forget(self, attempt_id: str) -> Reply:
        self._find_or_bury(attempt_id)
        spool = self._find(attempt_id)
        if spool and spool.verdict.exists():
            allocation = Allocation(self._folder, read_json(spool.seat)["allocation"])
            await in_child(lambda: self._folder.forget(attempt_id))
            if not any(each.path.exists() for each in allocation.list_spools()):
                remove_tree(allocation.path)
        return Reply()

    def _find(self, attempt_id: str) -> SharedSpool | None:
        spool = self._folder.find_spool(attempt_id)
        return SharedSpool(spool.path) if spool else None

    async def _cancel(self, spool: SharedSpool) -> bool:
        """End its whole job through Slurm. False if there is none, or that failed."""
        seat = read_json(spool.seat)
        if not Allocation(self._folder, seat["allocation"]).submitted.exists():
            return False
        ours = [f"--user={os.getuid()}", f"--name={seat['request']['name']}"]
        return bool((await self.run(["scancel", *ours])).result["status"] == 0)

    def _make_spool(
        self, attempt_id: str, launch: Launch, files: Mapping[str, IO[bytes]], seat: dict[str, Any]
    ) -> None:
        spool = SharedSpool(self._folder.name_spool(attempt_id).path)
        claimed = False
        try:
            spool.path.mkdir(mode=0o700)
            for name, file in files.items():
                file.seek(0)
                with (spool.path / name).open("xb") as copy:
                    shutil.copyfileobj(file, copy)
            write(spool.launch, json.dumps([launch, list(files)]).encode())
            write(spool.seat, json.dumps(seat).encode())
            write(spool.report, b"0" * LENGTH_BYTES)
            for path in (spool.revision, spool.orders, spool.output):
                path.touch(mode=0o600)
            claimed = self._folder.claim(attempt_id, spool)
        finally:
            if not claimed:
                remove_tree(spool.path)

    def _take_seat(self, spool: SharedSpool) -> Allocation:
        seat = read_json(spool.seat)
        allocation = Allocation(self._folder, seat["allocation"])
        allocation.seats.mkdir(parents=True, exist_ok=True)
        if not allocation.request.exists():
            allocation.log.touch(mode=0o600)
            publish(allocation.request, seat["request"])
        with contextlib.suppress(FileExistsError):
            os.symlink(spool.path.name, allocation.seats / str(seat["rank"]))
        return allocation

    async def _submit_if_whole(self, allocation: Allocation) -> None:
        request: Request = read_json(allocation.request)
        if allocation.submitted.exists() or len(os.listdir(allocation.seats)) < request["size"]:
            return
        members = (_read_member(s) for s in allocation.list_spools() if s.path.exists())
        if all(member["is_stopped"] or member["is_concluded"] for member in members):
            return
        avoided = self._find_port_holders(request) if request["fixed_port"] else []
        if avoided is None:
            return
        try:
            write(allocation.submitted, str(time.time()).encode(), os.O_EXCL)
        except FileExistsError:
            return
        await in_child(lambda: commands.submit(allocation, request, avoided, self._environment))

    def _find_port_holders(self, request: Request) -> list[str] | None:
        """The nodes on which our replicas have its port. None while a fellow replica has no node.

        Slurm can't keep jobs apart, and would put two that start together on the same node.
        """
        nodes = []
        for name in os.listdir(self._folder.path / "allocations"):
            other = Allocation(self._folder, name)
            theirs = read_json(other.request)
            has_port = theirs and theirs["fixed_port"] == request["fixed_port"]
            if has_port and other.submitted.exists():
                is_fellow = theirs["name"].split(".")[0] == request["name"].split(".")[0]
                for spool in other.list_spools():
                    if spool.path.exists() and not spool.verdict.exists():
                        bound = [fact["node"] for fact in spool.read_report()[1] if "node" in fact]
                        if is_fellow and not bound:
                            return None
                        nodes += bound
        return nodes

    def _wake_readers(self, attempt_id: str) -> None:
        for reader in self._readers.get(attempt_id, ()):
            reader.set()


def _when_made(allocation: Allocation) -> float | None:
    """By this machine's clock if possible, since a file's time is the file server's."""
    with contextlib.suppress(FileNotFoundError):
        return float(allocation.submitted.read_bytes() or allocation.submitted.stat().st_mtime)
    return None


def _read_news(spool: SharedSpool, offset: int) -> tuple[News, bytes]:
    # In this order, output comes with the facts before it, and a verdict after it all.
    verdict = read_json(spool.verdict)
    length, facts = spool.read_report()
    limit_bytes = CHUNK_BYTES if verdict else min(length - offset, CHUNK_BYTES)
    output = spool.read_output(offset, limit_bytes) if limit_bytes > 0 else b""
    news = News(
        waiting=None if facts else read_json(spool.waiting),
        facts=facts,
        verdict=verdict if len(output) < CHUNK_BYTES else None,
        now=time.time(),
    )
    return news, output


def _read_member(spool: SharedSpool) -> Member:
    # A node reports that it is bound and then looks for a stop, so one of us sees the other.
    stops = [order for order in spool.read_orders() if order["order"] == "stop"]
    deadlines = [s["at"] + s["grace_seconds"] for s in stops if s["grace_seconds"] is not None]
    return Member(
        attempt_id=spool.attempt_id,
        facts=spool.read_report()[1],
        is_stopped=bool(stops),
        kill_at=min(deadlines, default=None),
        is_concluded=spool.verdict.exists(),
    )
