"""The proxy in this process, in front of scripted replicas, on a clock that can skip."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime

from starlette.responses import Response

from moorage.control.meters import Meters
from moorage.control.state import State
from moorage.control.traffic import NoReplica
from moorage.model.account import Project
from moorage.model.run import Run
from moorage.model.run_spec import RunSpec
from moorage.server.http import HttpServer, listen
from moorage.server.proxy.app import Proxy
from moorage.server.proxy.pool import Pool
from moorage.server.proxy.relay import Relay
from tests.support.shell import PATIENCE_SECONDS

MOUNT = b"/proxy/services/main/app"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class SkippingLoop(asyncio.SelectorEventLoop):
    skipped_seconds = 0

    def time(self):
        return super().time() + self.skipped_seconds


async def skip(seconds):
    """A second at a time, with every timer and socket getting its turn."""
    for _ in range(seconds):
        for _ in range(10):
            await asyncio.sleep(0)
        asyncio.get_running_loop().skipped_seconds += 1


class Replicas:
    """Stands in for control. A replica is what serves one connection, or None if it refuses."""

    def __init__(self, scripts):
        self.scripts = scripts
        self.are_awake = asyncio.Event()
        self.are_awake.set()
        self.events = asyncio.Queue()
        self.tasks = []

    @contextmanager
    def visit(self, run_id):
        try:
            yield _Visit(self)
        finally:
            self.events.put_nowait("left")

    async def connect(self, attempt_id):
        if not (script := self.scripts[int(attempt_id)]):
            raise ConnectionError("nothing listens on its port")
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        streams = await asyncio.open_unix_connection(sock=theirs)
        self.tasks.append(asyncio.create_task(_play(script, *streams)))
        return ours


class _Visit:
    def __init__(self, replicas):
        self._replicas = replicas
        self._untried = list(range(len(replicas.scripts)))

    async def replica(self):
        self._replicas.events.put_nowait("asked")
        await self._replicas.are_awake.wait()
        if not self._untried:
            raise NoReplica("No replica is ready.")
        return str(self._untried.pop(0))


async def _play(script, reader, writer):
    try:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            await script(reader, writer)
    finally:
        writer.close()


async def read_head(reader):
    return await reader.readuntil(b"\r\n\r\n")


def says(*replies):
    """A replica that answers each head with the next of these, and then closes."""

    async def script(reader, writer):
        for reply in replies:
            await read_head(reader)
            writer.write(reply)

    return script


async def read_reply(reader):
    """The status, and the body or the cause of a refusal. It must have a length."""
    head = await read_head(reader)
    body = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
    is_ours = body.startswith(b'{"detail"')
    return int(head.split()[1]), json.loads(body)["detail"][0]["msg"] if is_ours else body


class Front:
    def __init__(self, port, replicas, closing):
        self.replicas = replicas
        self.closing = closing
        self.writers = []
        self._port = port

    async def send(self, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def begin(self, method=b"GET", rest=b"\r\n"):
        return await self.send(b"%b %b/ HTTP/1.1\r\n%b" % (method, MOUNT, rest))

    async def ask(self, method=b"GET", body=b""):
        reader, _ = await self.begin(method, b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return await read_reply(reader)


@asynccontextmanager
async def front(*scripts, **fields):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    service = {"type": "service", "port": 80, "commands": ["serve"], "auth": False, **fields}
    run = Run("r", "p", "u", "app", RunSpec.model_validate({"configuration": service}), now, now)
    state, replicas = State([Project("p", "main", "u", now), run]), Replicas(scripts)
    pool, closing = Pool(replicas.connect), asyncio.Event()
    server = HttpServer(
        Proxy(Response(status_code=404), state, Relay(replicas, pool, Meters()), None), closing
    )
    with listen("127.0.0.1", 0) as listener:
        opened = Front(listener.getsockname()[1], replicas, closing)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            # No test skips more than ten minutes.
            is_skipping = isinstance(asyncio.get_running_loop(), SkippingLoop)
            async with asyncio.timeout(PATIENCE_SECONDS + 600 * is_skipping):
                yield opened
        finally:
            for writer in opened.writers:
                writer.transport.abort()
            closing.set()
            await serving
            pool.close()
            for task in replicas.tasks:
                task.cancel()
            await asyncio.wait([serving, *replicas.tasks])
