"""What the server can ask for. All state but uploads and tunnels is on disk: any agent will do."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from typing import IO, Any, NamedTuple

from . import hardware, processes, usage
from .containers.leftovers import Note, remove_leftovers
from .disks.mounting import unmount_disks
from .doorbell import call_supervisor, send_order
from .forking import ask_child, in_child, read_to_end
from .preparation import Job
from .protocol import CHUNK_BYTES, Fact, Launch, News
from .sessions.tunnels import Tunnel, open_tunnel
from .spool import Spool, StateFolder
from .supervisor import supervise

# Less output than this is deleted sooner than a child is forked.
_SLOW_TO_DELETE_BYTES = 1024**2


class Reply(NamedTuple):
    result: Any = None
    body: bytes = b""


class FolderOperations:
    """Each public method is an op of the protocol, and takes its arguments by name."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._uploads: dict[str, IO[bytes]] = {}
        self._tunnels: dict[str, Tunnel] = {}

    async def list_attempts(self) -> Reply:
        return Reply(self._folder.list_attempts())

    async def upload(self, name: str, body: bytes = b"") -> Reply:
        """Append to a file that a later `start` takes. Having no path, it can't be left behind."""
        if name not in self._uploads:
            self._uploads[name] = tempfile.TemporaryFile(dir=self._folder.path)  # noqa: SIM115
        self._uploads[name].write(body)
        self._uploads[name].flush()
        return Reply()

    async def discard(self, uploads: list[str]) -> Reply:
        for name in self._uploads.keys() & uploads:
            with contextlib.suppress(OSError):  # Closing repeats the write that failed.
                self._uploads.pop(name).close()
        return Reply()

    async def read_tunnel(self, name: str) -> Reply:
        return Reply(body=await self._tunnels[name].read() if name in self._tunnels else b"")

    async def write_tunnel(self, name: str, body: bytes) -> Reply:
        if name in self._tunnels:
            await self._tunnels[name].write(body)
        return Reply()

    async def close_tunnel(self, name: str) -> Reply:
        if name in self._tunnels:
            self._tunnels.pop(name).close()
        return Reply()

    def _find_or_bury(self, attempt_id: str) -> Spool | None:
        """Once we have called an attempt unknown, no late `start` may prove us wrong."""
        if not self._folder.is_claimed(attempt_id):
            self._folder.claim(attempt_id, None)
        return self._folder.find_spool(attempt_id)


class Operations(FolderOperations):
    """Those of a host."""

    def __init__(self, folder: StateFolder, uv: str) -> None:
        super().__init__(folder)
        self._uv = uv
        self._environment = dict(os.environ)

    async def describe(self) -> Reply:
        return Reply(await in_child(lambda: hardware.describe(self._folder.path)))

    async def measure(self) -> Reply:
        return Reply(await in_child(lambda: usage.measure(self._folder)))

    async def start(self, attempt_id: str, launch: Launch, uploads: list[str]) -> Reply:
        with contextlib.ExitStack() as stack:
            files = {name: stack.enter_context(self._uploads.pop(name)) for name in uploads}
            if self._folder.is_claimed(attempt_id):
                return Reply()
            for file in files.values():
                file.seek(0)
            job = Job(
                attempt_id=attempt_id,
                launch=launch,
                uploads=files,
                spool=self._folder.name_spool(attempt_id),
                folder=self._folder.jobs / attempt_id,
                disks_folder=self._folder.disks / attempt_id,
                uv=self._uv,
                host_environment=self._environment,
            )
            await ask_child(lambda answer: supervise(self._folder, job, answer), job.descriptors())
        return Reply()

    async def release(self, attempt_id: str) -> Reply:
        spool = self._folder.find_spool(attempt_id)
        if spool:
            await send_order(spool, {"order": "release"})
        return Reply()

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> Reply:
        spool = self._find_or_bury(attempt_id)
        if spool and not await send_order(spool, {"order": "stop", "grace_seconds": grace_seconds}):
            await self._settle(attempt_id, spool)
        return Reply()

    async def read(
        self, attempt_id: str, offset: int, facts_seen: int, pulling_seen: list[int] | None
    ) -> Reply:
        """Wait until there is news of an attempt. The result is None if it is unknown."""
        spool = self._find_or_bury(attempt_id)
        while spool:
            async with call_supervisor(spool) as line:
                # In this order, output comes with the facts before it, and an ending after it all.
                output = spool.read_output(offset, CHUNK_BYTES)
                facts = [fact for fact in spool.read_facts() if fact["kind"] != "ended"]
                pulling = None if facts_seen else spool.read_pulling()
                if pulling and list(pulling) == pulling_seen:
                    pulling = None
                if not line and len(output) < CHUNK_BYTES:
                    facts.append(await self._settle(attempt_id, spool))
                    facts_seen = min(facts_seen, len(facts) - 1)
                if line and not output and not pulling and len(facts) <= facts_seen:
                    await read_to_end(line)
                    continue
                news = News(pulling=pulling, facts=facts[facts_seen:], now=time.time())
                return Reply(news, output)
        return Reply()

    async def locate(self, attempt_id: str) -> Reply:
        """The attempt's `Whereabouts`, or None unless it runs and has some."""
        spool = self._folder.find_spool(attempt_id)
        if not spool:
            return Reply()
        async with call_supervisor(spool) as line:
            facts = spool.read_facts() if line else []
        return Reply(facts[-1].get("whereabouts") if facts else None)

    async def open_tunnel(self, attempt_id: str, name: str, body: bytes) -> Reply:
        """To a new session of the attempt. One that is unknown has ended."""
        spool = self._folder.find_spool(attempt_id)
        if spool:
            self._tunnels[name] = await open_tunnel(spool)
        return await self.write_tunnel(name, body)

    async def forget(self, attempt_id: str) -> Reply:
        spool = self._find_or_bury(attempt_id)
        if spool:
            async with call_supervisor(spool) as line:
                if line:
                    return Reply()
            await self._settle(attempt_id, spool)
        if spool and spool.read_output(_SLOW_TO_DELETE_BYTES, 1):
            await in_child(lambda: self._folder.forget(attempt_id))
        else:
            self._folder.forget(attempt_id)
        return Reply()

    async def _settle(self, attempt_id: str, spool: Spool) -> Fact:
        """The ending of an attempt whose supervisor is gone, once none of its processes is left."""
        for fact in spool.read_facts():
            if fact["kind"] == "ended":
                return fact
        await in_child(lambda: processes.kill_marked(spool.mark))
        await in_child(lambda: remove_leftovers(Note(self._folder, attempt_id)))
        await in_child(lambda: unmount_disks(self._folder.disks / attempt_id))
        return {
            "kind": "ended",
            "at": time.time(),
            "ending": "lost",
            "exit_status": None,
            "message": "The job's supervisor was killed, or the host restarted.",
        }
