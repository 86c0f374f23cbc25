"""Makes a socket out of a stream that runs inside another connection."""

import asyncio
import contextlib
import select
import socket
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from moorage.backends.executor import Unreachable

CHUNK_BYTES = 256 * 1024
_HANG_UP_CHECK_SECONDS = 2


class Stream(Protocol):
    """Each method raises `ConnectionError` once the stream has broken."""

    async def receive(self) -> bytes:
        """Empty at the end."""

    async def send(self, data: bytes) -> None:
        """Waits while the other side takes no more."""

    def end_sending(self) -> None:
        """Tell the other side that no more is to come, if the transport can."""


class Relays:
    """Owns the tasks that move the bytes, each of which holds one chunk in each direction."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, opening: AbstractAsyncContextManager[Stream]) -> socket.socket:
        """The stream is left when the socket is closed, or when both sides have said all."""
        opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        try:
            ours, theirs = socket.socketpair()
        except OSError as error:
            raise ConnectionError(f"The server can't open a socket: {error.strerror}.") from None
        ours.setblocking(False)
        theirs.setblocking(False)

        def reap(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            ours.close()
            error = Unreachable("The connection ended.") if task.cancelled() else task.exception()
            if error and not opened.done():
                opened.set_exception(error)
            elif error and not isinstance(error, ConnectionError | Unreachable):
                raise error

        # A caller that gives up does not interrupt the opening, which could strand a channel.
        task = asyncio.create_task(_relay(opening, ours, opened))
        self._tasks.add(task)
        task.add_done_callback(reap)
        try:
            await opened
        except BaseException:
            theirs.close()
            raise
        return theirs

    def cut(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def aclose(self) -> None:
        self.cut()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _relay(
    opening: AbstractAsyncContextManager[Stream], near: socket.socket, opened: asyncio.Future[None]
) -> None:
    async with opening as far:
        if opened.cancelled():
            return
        opened.set_result(None)
        try:
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(_watch(near))
                incoming = tasks.create_task(_pass_in(far, near))
                # After a failure here, an answer that came early is still passed in.
                with contextlib.suppress(ConnectionError):
                    await _pass_out(near, far)
                _check_open(near)
                await incoming
                watch.cancel()
        except* OSError:
            pass  # Either side may leave at any time, and the other sees its stream end.


async def _pass_in(far: Stream, near: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while data := await far.receive():
        await loop.sock_sendall(near, data)
    near.shutdown(socket.SHUT_WR)


async def _pass_out(near: socket.socket, far: Stream) -> None:
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(near, CHUNK_BYTES):
        await far.send(data)
    far.end_sending()


async def _watch(near: socket.socket) -> None:
    """No read reveals a close that follows a half-close, or comes while the far side is full."""
    while True:
        await asyncio.sleep(_HANG_UP_CHECK_SECONDS)
        _check_open(near)


def _check_open(near: socket.socket) -> None:
    poll = select.poll()
    poll.register(near, select.POLLHUP)
    if poll.poll(0):
        raise ConnectionAbortedError
