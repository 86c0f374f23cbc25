"""What is said on a session's WebSocket. `wire/sessions.py` names the messages."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from moorage.backends.exec import Process, Terminal
from moorage.control.errors import Refused
from moorage.server.proxy.inbound import Inbound
from moorage.server.pumps import first_of, splice
from moorage.server.visits import Visit
from moorage.server.websocket import WebSocket, taking_over
from moorage.wire.sessions import Kind

Talk = Callable[[Visit, WebSocket], Awaitable[None]]

_START_SECONDS = 30
_LAST_WORDS_SECONDS = 1

_Length = Annotated[int, Field(ge=0, le=65535)]
_SIZE = TypeAdapter(tuple[_Length, _Length])


class _Terminal(BaseModel):
    kind: str
    columns: _Length
    rows: _Length


class _Start(BaseModel):
    command: list[str] = []
    env: dict[str, str] = {}
    terminal: _Terminal | None = None


async def serve(inbound: Inbound, key: str, visit: Visit, talk: Talk) -> None:
    async def converse() -> None:
        await talk(visit, client)

    async def stay() -> None:
        reason = await visit.stay()
        await asyncio.sleep(_LAST_WORDS_SECONDS if visit.is_over else 0)
        raise Refused(reason)

    async def be_allowed() -> None:
        raise Refused(await visit.until_barred())

    with suppress(OSError):
        async with taking_over(inbound, key) as client:
            try:
                await first_of(converse(), stay(), be_allowed(), client.keep_alive())
            except Refused as error:
                client.post(_message(Kind.FAULT, str(error).encode()))
            except ValidationError:
                client.post(_message(Kind.FAULT, b"The server could not read a message."))
            if not visit.activity.is_closing:
                await client.close()


async def hold(visit: Visit, client: WebSocket) -> None:
    await client.ignore_all()


async def forward(job: socket.socket, visit: Visit, client: WebSocket) -> None:
    await splice(job, _Data(client))


async def run_command(visit: Visit, client: WebSocket) -> None:
    async with asyncio.timeout(_START_SECONDS):
        start = _Start.model_validate_json((await client.receive())[1:])
    terminal = Terminal(**dict(start.terminal)) if start.terminal else None
    async with visit.exec(start.command or visit.shell(), start.env, terminal) as process:
        client.post(_message(Kind.START))
        await first_of(_pass_out(process, client), _pass_in(client, process))


async def _pass_out(process: Process, client: WebSocket) -> None:
    async for chunk in process.output():
        await client.send(_message(Kind.ERROR_DATA if chunk.is_error else Kind.DATA, chunk.data))
    client.post(_message(Kind.EXIT, b"%d" % await process.wait()))


async def _pass_in(client: WebSocket, process: Process) -> None:
    while True:
        message = await client.receive()
        match message[0] if message else None:
            case Kind.DATA:
                await process.write(message[1:])
            case Kind.END:
                await process.close_input()
            case Kind.RESIZE:
                await process.resize(*_SIZE.validate_json(message[1:]))


def _message(kind: Kind, body: bytes = b"") -> bytes:
    return bytes([kind]) + body


class _Data:
    """A WebSocket as a stream of bytes, of which either direction may end first."""

    def __init__(self, client: WebSocket) -> None:
        self._client = client

    async def receive(self) -> bytes:
        return (await self._client.receive())[1:]

    async def send(self, data: bytes) -> None:
        await self._client.send(_message(Kind.DATA, data))

    def end_sending(self) -> None:
        self._client.post(_message(Kind.END))
