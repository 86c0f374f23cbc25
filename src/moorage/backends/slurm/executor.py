"""Runs attempts as batch jobs, through the agent on a login node."""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from datetime import UTC, datetime, timedelta

from moorage.agent.sessions.packets import NOT_RUNNING
from moorage.agent.slurm.door import OPEN
from moorage.agent.slurm.protocol import Door, News, Request
from moorage.agent.slurm.protocol import Fact as NodeFact
from moorage.backends.exec import Invocation, Process
from moorage.backends.executor import (
    Bound,
    Ended,
    Ending,
    Fact,
    Launch,
    Output,
    Pulling,
    Ready,
    Started,
    Unreachable,
    Waiting,
)
from moorage.backends.hosts.connection import Refused
from moorage.backends.hosts.sessions import run_inside
from moorage.backends.hosts.starting import START_FAILURES, start_attempt
from moorage.backends.slurm.login import LoginNode
from moorage.backends.slurm.queue import Queue
from moorage.backends.slurm.requests import allocation_id
from moorage.backends.slurm.steward import Steward

_DOOR_SECONDS = 15


class SlurmExecutor:
    def __init__(
        self, login: LoginNode, user: str, request_for: Callable[[Launch], Request]
    ) -> None:
        self._login = login
        self._user = user
        self._request_for = request_for
        self._queue = Queue(login, user)
        self._tasks: set[asyncio.Task[None]] = set()
        self._stewards: dict[str, Steward] = {}
        self._doors: dict[str, Door] = {}
        # A login node that can't keep an attempt, as over its quota, can't record why either.
        self._failed_starts: dict[str, Ended] = {}
        self._own(asyncio.create_task(self._queue.run()))

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def list_attempts(self) -> frozenset[str]:
        return frozenset(await self._login.call("list_attempts"))

    async def start(self, launch: Launch) -> None:
        connection = self._login.connection
        connection.check()
        attempt_id, request = launch.attempt_id, self._request_for(launch)
        try:
            if launch.container and not request["engine"]:
                raise Refused("it has an image, and the cluster has neither Pyxis nor Apptainer")
            started = await start_attempt(
                connection,
                launch,
                allocation_id=allocation_id(launch),
                rank=launch.rank if request["size"] > 1 else 0,
                request=request,
            )
            self._nudge(started)
        except START_FAILURES as error:
            message = f"The job could not be handed to the login node: {error}."
            self._failed_starts[attempt_id] = Ended(_now(), Ending.SETUP_FAILED, message=message)

    async def release(self, attempt_id: str, final: Launch | None = None) -> None:
        revision = final and {
            "command": final.command,
            "env": dict(final.env),
            "peers": [(peer.address, peer.gpus) for peer in final.peers],
        }
        await self._login.call("release", attempt_id=attempt_id, revision=revision)

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> None:
        self._nudge(
            await self._login.call("stop", attempt_id=attempt_id, grace_seconds=grace_seconds)
        )

    async def follow(self, attempt_id: str, offset: int) -> AsyncIterator[Fact]:
        allocation = await self._login.call("resume", attempt_id=attempt_id)
        self._nudge(allocation)
        facts_seen, waiting, address = 0, None, None
        latest = datetime.min.replace(tzinfo=UTC)
        while True:
            news: News | None
            news, output = await self._login.call_for_body(
                "read",
                attempt_id=attempt_id,
                offset=offset,
                facts_seen=facts_seen,
                waiting_seen=waiting,
            )
            if news is None:
                unknown = Ended(_now(), Ending.LOST, message="The cluster does not know this job.")
                yield self._failed_starts.get(attempt_id, unknown)
                return
            if news["waiting"] and news["waiting"] != waiting:
                waiting = news["waiting"]
                yield Waiting(waiting)
            if any(fact["kind"] in ("signalled", "ended") for fact in news["facts"]):
                self._doors.pop(attempt_id, None)
                self._nudge(allocation)
            for fact in news["facts"]:
                latest, address = max(latest, _date(fact["at"], news)), fact.get("address", address)
                if translated := _translate(fact, latest, address):
                    yield translated
            if output:
                yield Output(output)
            if verdict := news["verdict"]:
                self._doors.pop(attempt_id, None)
                at = max(latest, _date(verdict["at"], news))
                yield Ended(
                    at, Ending(verdict["ending"]), verdict["exit_status"], verdict["message"]
                )
                return
            facts_seen += len(news["facts"])
            offset += len(output)

    async def connect(self, attempt_id: str, port: int) -> socket.socket:
        self._login.connection.check()
        door = self._doors.get(attempt_id) or await self._login.call(
            "locate", attempt_id=attempt_id
        )
        if not door:
            raise ConnectionError(NOT_RUNNING)
        self._doors[attempt_id] = door
        loop = asyncio.get_running_loop()
        with ExitStack() as on_failure:
            try:
                async with asyncio.timeout(_DOOR_SECONDS):
                    stream = await self._login.dial(door["address"], door["port"])
                    on_failure.enter_context(stream)
                    await loop.sock_sendall(stream, f"{door['password']} {port}\n".encode())
                    answer = await _receive(stream, 1 + len(door["countersign"]))
            except (ConnectionRefusedError, TimeoutError):
                self._doors.pop(attempt_id, None)
                raise ConnectionError(
                    f"The login node can't reach the job's node at {door['address']}, port"
                    f" {door['port']}. The job has ended, or a firewall is in the way."
                ) from None
            if not hmac.compare_digest(answer[1:], door["countersign"].encode()):
                self._doors.pop(attempt_id, None)
                raise ConnectionError(NOT_RUNNING)
            if answer[:1] != OPEN:
                raise ConnectionRefusedError(f"Nothing listens on port {port}.")
            on_failure.pop_all()
        return stream

    def exec(self, attempt_id: str, invocation: Invocation) -> AbstractAsyncContextManager[Process]:
        return run_inside(self._login.connection, attempt_id, invocation)

    async def forget(self, attempt_id: str) -> None:
        await self._login.call("forget", attempt_id=attempt_id)
        self._doors.pop(attempt_id, None)
        self._failed_starts.pop(attempt_id, None)

    async def wait_broken(self) -> Unreachable:
        return await self._login.connection.wait_broken()

    def _nudge(self, allocation: str | None) -> None:
        if allocation in self._stewards:
            self._stewards[allocation].nudge()
        elif allocation:
            self._stewards[allocation] = Steward(allocation, self._login, self._queue, self._user)
            self._own(asyncio.create_task(self._run_steward(allocation)))

    async def _run_steward(self, allocation: str) -> None:
        try:
            await self._stewards[allocation].run()
        finally:
            del self._stewards[allocation]

    def _own(self, task: asyncio.Task[None]) -> None:
        """One that fails takes the connection with it, and the next connection starts afresh."""

        def reap(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            error = None if task.cancelled() else task.exception()
            if error and not isinstance(error, Unreachable):
                self._login.connection.break_off(f"could not be kept up with: {error!r}")
                raise error

        self._tasks.add(task)
        task.add_done_callback(reap)


async def _receive(stream: socket.socket, size: int) -> bytes:
    """Less only if the stream ends."""
    loop, received = asyncio.get_running_loop(), b""
    while len(received) < size and (data := await loop.sock_recv(stream, size - len(received))):
        received += data
    return received


def _translate(fact: NodeFact, at: datetime, address: str | None) -> Fact | None:
    """A node's own ending is only evidence for the verdict."""
    match fact["kind"]:
        case "bound":
            return Bound(fact["node"])
        case "pulling":
            return Pulling()
        case "ready":
            return Ready(address)
        case "started":
            return Started(at, fact["working_dir"], fact["port"])
    return None


def _date(at: float, news: News) -> datetime:
    """Only an age is taken from the cluster, whose clocks may differ from ours."""
    return _now() - timedelta(seconds=max(news["now"] - at, 0))


def _now() -> datetime:
    return datetime.now(UTC)
