"""Commands in an attempt, and streams from inside it, over any connection to its host's agent."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import AsyncIterator

from moorage.agent.protocol import CHUNK_BYTES, FrameTooLarge, check_attempt_id
from moorage.agent.sessions import packets
from moorage.backends.exec import Chunk, ExecRefused, Invocation, Process
from moorage.backends.executor import Unreachable
from moorage.backends.hosts.connection import Connection, Refused
from moorage.backends.hosts.tunnels import Tunnel, open_tunnel
from moorage.backends.invocations import check, fit_size, variables_of
from moorage.backends.relay import Stream

_LAST_INPUT_SECONDS = 10


@contextlib.asynccontextmanager
async def run_inside(
    connection: Connection, attempt_id: str, invocation: Invocation
) -> AsyncIterator[Process]:
    check(invocation)
    terminal = invocation.terminal
    wanted: packets.Invocation = {
        "command": list(invocation.command),
        "env": variables_of(invocation),
        "terminal": fit_size(terminal.columns, terminal.rows) if terminal else None,
    }
    async with _open(connection, attempt_id, packets.RUN, wanted, ExecRefused) as session:
        yield session


@contextlib.asynccontextmanager
async def connect_inside(
    connection: Connection, attempt_id: str, port: int
) -> AsyncIterator[Stream]:
    async with _open(connection, attempt_id, packets.CONNECT, port, ConnectionError) as session:
        stream = _Port(session)
        yield stream
        if stream.has_sent_all:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(session.tunnel.flush(), _LAST_INPUT_SECONDS)


@contextlib.asynccontextmanager
async def _open(
    connection: Connection, attempt_id: str, kind: int, wanted: object, refusal: type[Exception]
) -> AsyncIterator["_Session"]:
    opening = packets.pack(kind, json.dumps(wanted).encode())
    async with contextlib.AsyncExitStack() as stack:
        try:
            tunnel = await stack.enter_async_context(
                open_tunnel(connection, check_attempt_id(attempt_id), opening)
            )
        except (Refused, FrameTooLarge) as error:
            raise refusal(f"The job's host can't take the request: {error}.") from None
        session = _Session(tunnel)
        answer, reason = await session.next_packet()
        if answer != packets.OPENED:
            raise refusal(reason.decode() if answer == packets.REFUSED else packets.NOT_RUNNING)
        yield session


class _Session:
    def __init__(self, tunnel: Tunnel) -> None:
        self.tunnel = tunnel
        self._unpacker = packets.Unpacker()
        self._packets: deque[tuple[int, bytes]] = deque()
        self._status: int | None = None

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            if self._status is None:
                await self.tunnel.send(
                    packets.pack(packets.INPUT, data[start : start + CHUNK_BYTES])
                )

    async def close_input(self) -> None:
        self.tunnel.post(packets.pack(packets.END_OF_INPUT))

    async def resize(self, columns: int, rows: int) -> None:
        size = json.dumps(fit_size(columns, rows)).encode()
        await self.tunnel.send(packets.pack(packets.RESIZE, size))

    async def output(self) -> AsyncIterator[Chunk]:
        while self._status is None:
            kind, body = await self.next_packet()
            if kind == packets.EXITED:
                self._status = int(body)
                self.tunnel.drop_writes()  # Whatever still holds its input may never read.
            else:
                yield Chunk(body, is_error=kind == packets.ERROR_OUTPUT)

    async def wait(self) -> int:
        async for _ in self.output():
            pass
        assert self._status is not None
        return self._status

    async def next_packet(self) -> tuple[int, bytes]:
        while not self._packets:
            received = await self.tunnel.receive()
            if not received:  # The session was killed with its attempt.
                return packets.EXITED, b"%d" % packets.KILLED_STATUS
            self._packets.extend(self._unpacker.feed(received))
        return self._packets.popleft()


class _Port:
    def __init__(self, session: _Session) -> None:
        self._session = session
        self.has_sent_all = False

    async def receive(self) -> bytes:
        try:
            kind, body = await self._session.next_packet()
        except Unreachable as error:
            raise ConnectionResetError from error
        return body if kind == packets.OUTPUT else b""

    async def send(self, data: bytes) -> None:
        try:
            await self._session.write(data)
        except Unreachable as error:
            raise ConnectionResetError from error

    def end_sending(self) -> None:
        self.has_sent_all = True
        with contextlib.suppress(Unreachable):
            self._session.tunnel.post(packets.pack(packets.END_OF_INPUT))
