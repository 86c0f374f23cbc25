"""One command in a container, over the API server's WebSocket."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import Api, Socket

PROTOCOLS = ("v4.channel.k8s.io",)
CLOSING = "v5.channel.k8s.io"
"""The first protocol that has `CLOSE`."""
STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE = b"\0", b"\1", b"\2", b"\3", b"\4", b"\xff"
_MOST_STDERR_BYTES = 400


async def run(
    api: Api,
    path: str,
    container: str,
    command: tuple[str, ...],
    stdin: AsyncIterator[bytes] | None,
) -> str | None:
    """None if it succeeded, and otherwise its complaint. Its input is never closed."""
    params = [("container", container), ("stderr", "true"), ("stdin", str(bool(stdin)).lower())]
    params += [("command", word) for word in command]
    async with api.websocket(path, params, PROTOCOLS) as socket, asyncio.TaskGroup() as tasks:
        feeding = tasks.create_task(_feed(socket, stdin))
        status, stderr = await _listen(socket)
        feeding.cancel()
    try:
        outcome = json.loads(status)
    except ValueError:
        raise Unreachable("The connection to the pod broke.") from None
    if outcome.get("status") == "Success":
        return None
    return stderr.decode(errors="replace").strip() or str(outcome.get("message"))


async def _feed(socket: Socket, stdin: AsyncIterator[bytes] | None) -> None:
    if stdin:
        with suppress(Unreachable):  # The listener learns why.
            async for chunk in stdin:
                await socket.send(STDIN + chunk)


async def _listen(socket: Socket) -> tuple[bytes, bytes]:
    status = stderr = b""
    async for frame in socket:
        if frame.startswith(STATUS):
            status += frame[1:]
        elif frame.startswith(STDERR):
            stderr = (stderr + frame[1:])[:_MOST_STDERR_BYTES]
    return status, stderr
