"""Runs attempts on a host, through a connection to its agent."""

import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from typing import Any

from moorage.agent import protocol
from moorage.backends.exec import Invocation, Process
from moorage.backends.executor import (
    Ended,
    Ending,
    Fact,
    GpuUsage,
    Launch,
    Measurement,
    Output,
    Pulling,
    Ready,
    Started,
    Unreachable,
    Usage,
)
from moorage.backends.hosts.connection import Connection, Refused
from moorage.backends.hosts.dialing import Dial, Route
from moorage.backends.hosts.replies import misfit
from moorage.backends.hosts.sessions import connect_inside, run_inside
from moorage.backends.hosts.starting import START_FAILURES, start_attempt
from moorage.backends.relay import Relays
from moorage.model.hardware import MIB, Gpu, GpuModel, Hardware
from moorage.spec.gpus import identify

_RESULTS = {
    "describe": protocol.Machine,
    "measure": protocol.Measurement,
    "list_attempts": list[str],
    "read": protocol.News | None,
    "locate": protocol.Whereabouts | None,
}


class HostExecutor:
    def __init__(self, connection: Connection, dial: Dial, host_keys: tuple[str, ...] = ()) -> None:
        self._connection = connection
        self._dial = dial
        self._host_keys = host_keys
        self._routes: dict[str, Route] = {}
        self._relays = Relays()
        # A host that can't begin an attempt, as on a full disk, can't record why either.
        self._failed_starts: dict[str, Ended] = {}

    @property
    def host_keys(self) -> tuple[str, ...]:
        return self._host_keys

    async def describe(self) -> Hardware:
        machine, _ = await self._call("describe")
        return _to_hardware(machine)

    async def measure(self) -> Measurement:
        measured: protocol.Measurement
        measured, _ = await self._call("measure")
        return Measurement(
            attempts={name: Usage(**usage) for name, usage in measured["attempts"].items()},
            gpus={name: GpuUsage(**usage) for name, usage in measured["gpus"].items()},
        )

    async def list_attempts(self) -> frozenset[str]:
        attempt_ids, _ = await self._call("list_attempts")
        return frozenset(attempt_ids)

    async def start(self, launch: Launch) -> None:
        try:
            await start_attempt(self._connection, launch)
        except START_FAILURES as error:
            ending = Ending.REFUSED if isinstance(error, Refused) else Ending.SETUP_FAILED
            message = f"The job could not be handed to its host: {error}."
            self._failed_starts[launch.attempt_id] = Ended(_now(), ending, message=message)

    async def release(self, attempt_id: str, final: Launch | None = None) -> None:
        await self._call_about(attempt_id, "release")

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> None:
        await self._call_about(attempt_id, "stop", grace_seconds=grace_seconds)

    async def follow(self, attempt_id: str, offset: int) -> AsyncIterator[Fact]:
        facts_seen = 0
        pulling = None
        latest = datetime.min.replace(tzinfo=UTC)
        while True:
            news: protocol.News | None
            news, output = await self._call_about(
                attempt_id, "read", offset=offset, facts_seen=facts_seen, pulling_seen=pulling
            )
            received = _now()
            if news is None:
                unknown = Ended(received, Ending.LOST, message="The host does not know this job.")
                yield self._failed_starts.get(attempt_id, unknown)
                return
            if news["pulling"]:
                pulling = news["pulling"]
                yield Pulling(*pulling)
            ended = None
            for fact in news["facts"]:
                # Only a fact's age is taken from the host, whose clock may be wrong.
                age = timedelta(seconds=min(max(news["now"] - fact["at"], 0), received.timestamp()))
                latest = max(latest, received - age)
                if fact["kind"] == "ready":
                    yield Ready()
                elif fact["kind"] == "started":
                    yield Started(latest, fact["working_dir"], fact.get("port"))
                else:
                    self._routes.pop(attempt_id, None)  # Its address may be a stranger's next.
                    ended = Ended(
                        latest, Ending(fact["ending"]), fact["exit_status"], fact["message"]
                    )
            if output:
                yield Output(output)
            if ended:
                yield ended
                return
            facts_seen += len(news["facts"])
            offset += len(output)

    async def connect(self, attempt_id: str, port: int) -> socket.socket:
        self._connection.check()
        route = self._routes.get(attempt_id)
        if not route:
            whereabouts, _ = await self._call_about(attempt_id, "locate")
            if whereabouts:
                route = self._routes.setdefault(attempt_id, Route(whereabouts))
        if route and (stream := await route.open(self._dial, port)):
            return stream
        return await self._relays.open(connect_inside(self._connection, attempt_id, port))

    def exec(self, attempt_id: str, invocation: Invocation) -> AbstractAsyncContextManager[Process]:
        return run_inside(self._connection, attempt_id, invocation)

    async def forget(self, attempt_id: str) -> None:
        await self._call_about(attempt_id, "forget")
        self._routes.pop(attempt_id, None)
        self._failed_starts.pop(attempt_id, None)

    async def wait_broken(self) -> Unreachable:
        return await self._connection.wait_broken()

    async def _call_about(self, attempt_id: str, op: str, **args: Any) -> tuple[Any, bytes]:
        return await self._call(op, attempt_id=protocol.check_attempt_id(attempt_id), **args)

    async def _call(self, op: str, **args: Any) -> tuple[Any, bytes]:
        try:
            result, body = await self._connection.call(op, **args)
        except Refused as refusal:
            raise self._connection.break_off(f"failed: {refusal}") from None
        if op in _RESULTS and (field := misfit(result, _RESULTS[op])):
            raise self._connection.break_off(f'gave no valid "{field}" when asked to {op}')
        return result, body


def _now() -> datetime:
    return datetime.now(UTC)


def _to_hardware(machine: protocol.Machine) -> Hardware:
    gpus = []
    for card in machine["cards"]:
        memory_mib = card["memory_mib"] or machine["memory_bytes"] // MIB
        name, marketed_mib = identify(card["product"], memory_mib)
        gpus.append(Gpu(card["id"], GpuModel(card["vendor"], name, marketed_mib * MIB)))
    return Hardware(
        arch=machine["arch"],
        cpus=machine["cpus"],
        memory_bytes=machine["memory_bytes"],
        disk_bytes=machine["disk_bytes"],
        gpus=tuple(gpus),
        gpu_driver=next((card["driver"] for card in machine["cards"]), None),
        gpu_fault=machine["gpu_fault"],
        engine_fault=machine["engine_fault"],
        addresses=tuple(machine["addresses"]),
        fingerprint=machine["fingerprint"],
    )
