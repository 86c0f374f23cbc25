"""A user's command in a pod, over the API server's WebSocket."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from moorage.agent.containers import entry
from moorage.agent.containers.sieve import Sieve
from moorage.agent.sessions.packets import KILLED_STATUS, NOT_RUNNING
from moorage.backends import invocations
from moorage.backends.exec import Chunk, ExecRefused, Invocation, Process
from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes import remote, status
from moorage.backends.kubernetes.api import ApiError, MissingRight, Socket
from moorage.backends.kubernetes.lifeline import lifeline
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.tracked import Tracked
from moorage.backends.relay import CHUNK_BYTES

_BEGINNING_SECONDS = 30
_LAST_WORDS_SECONDS = 10
_NEWS_SECONDS = 2
# About what the buffers between a pod and us can hold.
_MOST_AHEAD_BYTES = 32 * 1024**2


@asynccontextmanager
async def run_inside(
    tracked: Tracked | None, namespace: Namespace, invocation: Invocation, check: Callable[[], None]
) -> AsyncIterator[Process]:
    """`check` raises `Unreachable` once the connection to the cluster has broken."""
    check()
    invocations.check(invocation)
    if not tracked or not _is_open(tracked):
        raise ExecRefused(NOT_RUNNING)
    terminal = invocation.terminal
    size = invocations.fit_size(terminal.columns, terminal.rows) if terminal else None
    command = entry.wrap(invocation.command, size)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(_BEGINNING_SECONDS):
                opening = namespace.open_exec(tracked.name, command, has_terminal=bool(size))
                process = _Process(await stack.enter_async_context(opening), tracked, check, size)
                await process.begin(invocations.variables_of(invocation))
        except (ApiError, MissingRight, TimeoutError) as error:
            cause = str(error).rstrip(".") or "the pod's node does not answer"
            raise ExecRefused(f"The command could not be begun: {cause}.") from None
        async with lifeline(tracked, namespace, process):
            yield process


def _is_open(tracked: Tracked) -> bool:
    pod = tracked.pod
    return not tracked.is_over and status.is_running(pod) and not status.is_leaving(pod)


class _Process:
    def __init__(
        self,
        socket: Socket,
        tracked: Tracked,
        check: Callable[[], None],
        size: tuple[int, int] | None,
    ) -> None:
        self._socket = socket
        self._tracked = tracked
        self._check = check
        self._size = size
        self._early: deque[Chunk] = deque()
        self._reading = asyncio.Lock()
        self._is_input_open = True
        self._can_close_input = not size and socket.protocol == remote.CLOSING
        self._complaint = ""
        self._status = KILLED_STATUS
        self._sieves: dict[bytes, Sieve] = {}
        self._arrived = asyncio.Event()
        self.pid = 0
        self.has_terminal = bool(size)
        self.exited = asyncio.Event()

    async def begin(self, env: Mapping[str, str]) -> None:
        if self._size:
            await self.resize(*self._size)
        farewell = entry.new_farewell() if self._can_close_input else ""
        if farewell:
            self._sieves[remote.STDERR] = Sieve(farewell.encode())
        await self.write(entry.preamble(env, farewell))
        opening = entry.Opening()
        while not opening.pid:
            chunk = await self._receive()
            if chunk is None:
                errors = b"".join(each.data for each in self._early).decode(errors="replace")
                raise ExecRefused(opening.explain(f"{errors} {self._complaint}"))
            # The streams race, so the command's errors can come before the script's word.
            if data := chunk.data if chunk.is_error else opening.feed(chunk.data):
                self._early.append(Chunk(data, chunk.is_error))
        self.pid = opening.pid

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            if self._is_input_open:
                await self._send(remote.STDIN + data[start : start + CHUNK_BYTES])

    async def close_input(self) -> None:
        if self._is_input_open and self._can_close_input:
            self._is_input_open = False
            await self._send(remote.CLOSE + remote.STDIN)

    async def resize(self, columns: int, rows: int) -> None:
        if self._size:
            width, height = invocations.fit_size(columns, rows)
            size = json.dumps({"Width": width, "Height": height})
            await self._send(remote.RESIZE + size.encode())

    async def output(self) -> AsyncIterator[Chunk]:
        while True:
            if not self._early:
                async with self._reading:
                    if not self._early and not await self._fetch():
                        return
            yield self._early.popleft()

    async def wait(self) -> int:
        async for _ in self.output():
            pass
        return self._status

    async def read_ahead(self, until: asyncio.Event) -> None:
        taken_bytes = 0
        with suppress(Unreachable):  # The reader learns it too.
            while not until.is_set() and taken_bytes < _MOST_AHEAD_BYTES:
                async with self._reading:
                    if not await self._fetch():
                        return
                    taken_bytes += len(self._early[-1].data)

    def expect(self, mark: bytes) -> asyncio.Event:
        self._sieves[remote.STDOUT] = Sieve(mark)
        return self._arrived

    async def _send(self, frame: bytes) -> None:
        self._check()
        if not self.exited.is_set():
            with suppress(Unreachable, TimeoutError):  # The reader learns why.
                async with self._tracked.patient_until_over(_LAST_WORDS_SECONDS):
                    await self._socket.send(frame)

    async def _fetch(self) -> bool:
        if chunk := await self._receive():
            self._early.append(chunk)
        return bool(chunk)

    async def _receive(self) -> Chunk | None:
        """None once it has exited."""
        while not self.exited.is_set():
            self._check()
            frame = None
            with suppress(TimeoutError):
                async with self._tracked.patient_until_over(_LAST_WORDS_SECONDS):
                    frame = await self._socket.receive()
            if frame is None:
                await self._conclude_without_status()
            elif (channel := frame[:1]) == remote.STATUS and frame[1:]:
                self._conclude(frame[1:])
            elif channel in (remote.STDOUT, remote.STDERR) and (
                data := await self._sift(channel, frame[1:])
            ):
                return Chunk(data, is_error=channel == remote.STDERR)
        for channel, sieve in self._sieves.items():
            if held := sieve.release():
                return Chunk(held, is_error=channel == remote.STDERR)
        return None

    async def _sift(self, channel: bytes, data: bytes) -> bytes:
        if sieve := self._sieves.get(channel):
            data = sieve.feed(data)
            if sieve.has_found and channel == remote.STDOUT:
                self._arrived.set()
            elif sieve.has_found:
                await self.close_input()
        return data

    def _conclude(self, report: bytes) -> None:
        outcome = json.loads(report)
        causes = (outcome.get("details") or {}).get("causes") or ()
        codes = [cause["message"] for cause in causes if cause.get("reason") == "ExitCode"]
        if outcome.get("status") == "Success":
            self._status = 0
        elif codes:
            self._status = int(codes[0])
        else:
            self._complaint = str(outcome.get("message"))
        self.exited.set()

    async def _conclude_without_status(self) -> None:
        await self._tracked.until(lambda: not _is_open(self._tracked), _NEWS_SECONDS)
        self._check()
        if _is_open(self._tracked):
            raise Unreachable("The connection to the pod broke.")
        self.exited.set()
