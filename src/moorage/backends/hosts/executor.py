"""Runs attempts on a host, through a connection to its agent."""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from moorage.agent import protocol
from moorage.backends.exec import Invocation, Process
from moorage.backends.executor import (
    Checkout,
    Container,
    Ended,
    Ending,
    Fact,
    GpuUsage,
    Launch,
    Listening,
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
        attempt_id = protocol.check_attempt_id(launch.attempt_id)
        uploads: dict[str, Path] = {}
        encoded = encode_launch(launch, uploads)
        try:
            for name, source in uploads.items():
                await upload(self._connection, name, source)
            await self._connection.call(
                "start", attempt_id=attempt_id, launch=encoded, uploads=list(uploads)
            )
        except (Refused, OSError, protocol.FrameTooLarge) as error:
            ending = Ending.REFUSED if isinstance(error, Refused) else Ending.SETUP_FAILED
            message = f"The job could not be handed to its host: {error}."
            self._failed_starts[attempt_id] = Ended(_now(), ending, message=message)
        finally:
            if uploads:
                self._connection.notify("discard", uploads=list(uploads))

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


async def upload(connection: Connection, name: str, source: Path) -> None:
    with source.open("rb") as file:
        while True:
            chunk = await asyncio.to_thread(file.read, protocol.CHUNK_BYTES)
            await connection.call("upload", chunk, name=name)
            if len(chunk) < protocol.CHUNK_BYTES:
                return


def _now() -> datetime:
    return datetime.now(UTC)


def encode_launch(launch: Launch, uploads: dict[str, Path]) -> protocol.Launch:
    """Adds to `uploads` the files that the result names."""
    gpu_ids_by_vendor: dict[str, list[str]] = {}
    for gpu in launch.gpus:
        gpu_ids_by_vendor.setdefault(gpu.model.vendor, []).append(gpu.id)
    return {
        "command": list(launch.command),
        "env": dict(launch.env),
        "working_dir": launch.working_dir,
        "container": _encode_container(launch.container) if launch.container else None,
        "python": launch.python,
        "gpu_ids_by_vendor": gpu_ids_by_vendor,
        "peers": [(peer.address, peer.gpus) for peer in launch.peers],
        "checkout": _encode_checkout(launch.checkout, uploads) if launch.checkout else None,
        "archives": [
            {
                "upload": _name_upload(archive.source, uploads),
                "destination": archive.destination,
                "loose": archive.loose,
            }
            for archive in launch.archives
        ],
        "max_duration_seconds": launch.max_duration_seconds,
        "stop_duration_seconds": launch.stop_duration_seconds,
        "gated": launch.gated,
        "listening": _encode_listening(launch.listening) if launch.listening else None,
    }


def _encode_listening(listening: Listening) -> protocol.Listening:
    return {"port": listening.port, "may_differ": listening.may_differ}


def _encode_container(container: Container) -> protocol.Container:
    login, key = container.registry_login, container.peer_key
    return {
        "image": container.image,
        "registry_login": (login.username, login.password) if login else None,
        "user": container.user,
        "privileged": container.privileged,
        "mounts": [(mount.host_path, mount.path) for mount in container.mounts],
        "disks": [
            {"devices": list(disk.devices), "path": disk.path, "may_format": disk.may_format}
            for disk in container.disks
        ],
        "cpu_millis": container.cpu_millis,
        "memory_bytes": container.memory_bytes,
        "shm_bytes": container.shm_bytes,
        "host_network": container.host_network,
        "peer_key": (key.public, key.private) if key else None,
    }


def _encode_checkout(checkout: Checkout, uploads: dict[str, Path]) -> protocol.Checkout:
    return {
        "destination": checkout.destination,
        "url": checkout.url,
        "branch": checkout.branch,
        "commit": checkout.commit,
        "single_branch": checkout.single_branch,
        "skip_if_exists": checkout.skip_if_exists,
        "patch_upload": _name_upload(checkout.patch, uploads) if checkout.patch else None,
        "author_name": checkout.author_name,
        "author_email": checkout.author_email,
        "token": checkout.token,
        "private_key": checkout.private_key,
    }


def _name_upload(source: Path, uploads: dict[str, Path]) -> str:
    name = uuid.uuid4().hex
    uploads[name] = source
    return name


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
