"""A second command that waits beside a user's, and makes up for two faults of a pod's exec.

The end of a WebSocket leaves its command running. This one hangs up on it unless told not to, so
that happens even if the server dies. And output that is still on its way when a node closes the
stream can vanish without an error, so this one holds it open until a mark has come through.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from moorage.agent.containers.entry import HANG_UP
from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes import remote, status
from moorage.backends.kubernetes.api import ApiError, Socket
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.scripts import SHELL
from moorage.backends.kubernetes.tracked import Tracked

# Most commands are over by then, and never need one.
_DELAY_SECONDS = 0.3
_PATIENCE_SECONDS = 5
_HOLDING = "+"
# It prints a line when it is ready, and another when a command whose output it holds has gone.
# A terminal's shell ignores a stop's SIGTERM, and would sit out the whole grace.
_SCRIPT = f"""\
if [ -n "$2" ]; then
  trap '{HANG_UP}; exit' TERM
elif command exec 3>"/proc/$1/fd/1"; then
  (
    while kill -0 "$1"; do sleep 0.2 || sleep 1; done >/dev/null
    echo
    exec sleep 99999999
  ) 3>&- &
  printf %s {_HOLDING}
fi
echo
read -r word
case $word in
  exited) ;;
  mark*) printf %s "$word" >&3; read -r word ;;
  *) {HANG_UP} ;;
esac
kill $!
"""


class Watched(Protocol):
    pid: int
    has_terminal: bool
    exited: asyncio.Event

    async def read_ahead(self, until: asyncio.Event) -> None:
        """Take its output as fast as it comes, within a bound."""

    def expect(self, mark: bytes) -> asyncio.Event:
        """The event is set once its reader has come to `mark`, which is left out of the output."""


@asynccontextmanager
async def lifeline(tracked: Tracked, namespace: Namespace, it: Watched) -> AsyncIterator[None]:
    ready, held, left = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def hold() -> None:
        delay_seconds = 0 if it.has_terminal else _DELAY_SECONDS
        await _first(it.exited.wait(), left.wait(), asyncio.sleep(delay_seconds))
        if it.exited.is_set():
            return
        command = (SHELL, "-c", _SCRIPT, "moorage", str(it.pid), "terminal" * it.has_terminal)
        with suppress(ApiError, Unreachable):  # What is left ends with the pod.
            async with namespace.open_exec(tracked.name, command) as socket:
                await attend(socket)

    async def attend(socket: Socket) -> None:
        lines = _Lines(socket)
        await lines.reach(1)
        ready.set()
        if _HOLDING.encode() in lines.said:
            held.set()
        if not (it.has_terminal and status.is_leaving(tracked.pod)):  # Or it missed the signal.
            await _first(it.exited.wait(), left.wait(), lines.reach(2))
        if it.exited.is_set() or lines.count < 2:
            await socket.send(remote.STDIN + (b"exited\n" if it.exited.is_set() else b"\n"))
            await lines.reach(3)
        else:
            mark = f"mark{uuid.uuid4().hex}".encode()
            arrived = it.expect(mark)
            await socket.send(remote.STDIN + mark + b"\n")
            await _first(it.exited.wait(), left.wait(), arrived.wait())
            await socket.send(remote.STDIN + b"\n")

    holder = asyncio.create_task(hold())
    holder.add_done_callback(lambda _: ready.set())
    helpers = [holder]
    try:
        if it.has_terminal:
            await _first(ready.wait(), asyncio.sleep(_PATIENCE_SECONDS))
        else:
            helpers.append(asyncio.create_task(it.read_ahead(until=held)))
        yield
    finally:
        left.set()
        try:
            await asyncio.wait([holder], timeout=_PATIENCE_SECONDS)
        finally:
            for helper in helpers:
                helper.cancel()
        await asyncio.wait(helpers)
        for helper in helpers:
            if not helper.cancelled():
                helper.result()


class _Lines:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self.said = b""

    @property
    def count(self) -> int:
        return self.said.count(b"\n")

    async def reach(self, count: int) -> None:
        """Or the end."""
        while self.count < count and (frame := await self._socket.receive()) is not None:
            self.said += frame[1:] if frame.startswith(remote.STDOUT) else b""


async def _first(*waits: Coroutine[None, None, object]) -> None:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(wait) for wait in waits]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
