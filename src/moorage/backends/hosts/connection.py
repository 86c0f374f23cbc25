"""Requests to an agent and their replies, over any pair of byte streams."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any, Protocol

from moorage.agent.protocol import GREETING, Frame, FrameSource, encode_frame, read_frame
from moorage.backends.executor import Unreachable

_GREETING_TIMEOUT_SECONDS = 30


class Reader(FrameSource, Protocol):
    async def readuntil(self, separator: bytes, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...


class Refused(Exception):
    """The agent is there, but could not do what was asked."""


class Connection:
    """Every caller waits for its reply, so no buffer holds more than one frame for each."""

    def __init__(self, writer: Writer, host: str, epoch: int) -> None:
        self._epoch = epoch
        self._writer = writer
        self._host = host
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Frame | None]] = {}
        self._broken = asyncio.Event()
        self._cause = ""

    async def call(self, op: str, body: bytes = b"", **args: Any) -> tuple[Any, bytes]:
        """The result and the body of the reply."""
        request_id = next(self._ids)
        self._send(Frame({"id": request_id, "epoch": self._epoch, "op": op, "args": args}, body))
        self.check()
        self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            reply = await self._waiting[request_id]
        except asyncio.CancelledError:
            self._send(Frame({"id": request_id, "op": "cancel"}))
            raise
        finally:
            del self._waiting[request_id]
        if reply is None:
            raise Unreachable(self._cause)
        if "error" in reply.header:
            raise Refused(reply.header["error"])
        return reply.header.get("result"), reply.body

    def notify(self, op: str, **args: Any) -> None:
        """Make a request whose outcome does not matter."""
        self._send(Frame({"id": next(self._ids), "epoch": self._epoch, "op": op, "args": args}))

    def check(self) -> None:
        if self._broken.is_set():
            raise Unreachable(self._cause)

    async def wait_broken(self) -> Unreachable:
        await self._broken.wait()
        return Unreachable(self._cause)

    def break_off(self, what_happened: str) -> Unreachable:
        """Fail every call, present and future. The first cause is the one that is kept."""
        return self._break(f"The agent on {self._host} {what_happened}.")

    def _break(self, cause: str) -> Unreachable:
        if not self._broken.is_set():
            self._cause = cause
            self._broken.set()
            for request_id in self._waiting:
                self._deliver(request_id, None)
        return Unreachable(self._cause)

    async def receive(self, reader: Reader) -> None:
        try:
            while True:
                reply = await read_frame(reader)
                self._deliver(reply.header["id"], Frame(_storable(reply.header), reply.body))
        except Unreachable as error:  # The transport knows better than we what happened.
            self._break(str(error))
        except (EOFError, OSError):
            self.break_off("went away")
        except Exception as error:
            self.break_off(f"can't be understood: {error}")

    def _deliver(self, request_id: int, reply: Frame | None) -> None:
        waiter = self._waiting.get(request_id)
        if waiter and not waiter.done():
            waiter.set_result(reply)

    def _send(self, frame: Frame) -> None:
        if not self._broken.is_set():
            try:
                self._writer.write(encode_frame(frame))
            except (OSError, RuntimeError):  # The second is uvloop's word for a closed pipe.
                self.break_off("went away")


def _storable(said: Any) -> Any:
    """A host's names and paths need not be UTF-8, and would then fail every commit with them."""
    match said:
        case str():
            return said.replace("\0", "?").encode(errors="replace").decode()
        case list():
            return [_storable(each) for each in said]
        case dict():
            return {key: _storable(each) for key, each in said.items()}
    return said


@contextlib.asynccontextmanager
async def open_connection(
    reader: Reader, writer: Writer, host: str, epoch: int = 0
) -> AsyncIterator[Connection]:
    """Speak to an agent that was just started. `host` names its machine in messages."""
    connection = Connection(writer, host, epoch)
    try:
        async with asyncio.timeout(_GREETING_TIMEOUT_SECONDS):
            await reader.readuntil(GREETING)  # This skips whatever a login shell prints first.
    except TimeoutError:
        raise connection.break_off(f"did not start within {_GREETING_TIMEOUT_SECONDS}s") from None
    except (EOFError, OSError, asyncio.LimitOverrunError):
        raise connection.break_off("failed to start") from None
    receiver = asyncio.create_task(connection.receive(reader))
    try:
        yield connection
    finally:
        connection.break_off("was disconnected")
        receiver.cancel()
        await asyncio.wait([receiver])
