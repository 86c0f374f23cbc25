"""Hands a launch and its files to an agent, on a host or on a login node."""

import asyncio
import uuid
from pathlib import Path
from typing import Any

from moorage.agent import protocol
from moorage.backends.executor import Checkout, Container, Launch, Listening
from moorage.backends.hosts.connection import Connection, Refused

START_FAILURES = (Refused, OSError, protocol.FrameTooLarge)


async def start_attempt(connection: Connection, launch: Launch, **more: Any) -> Any:
    """The agent's result. Raises one of `START_FAILURES` if only this attempt is affected."""
    attempt_id = protocol.check_attempt_id(launch.attempt_id)
    uploads: dict[str, Path] = {}
    encoded = encode_launch(launch, uploads)
    try:
        for name, source in uploads.items():
            await _upload(connection, name, source)
        result, _ = await connection.call(
            "start", attempt_id=attempt_id, launch=encoded, uploads=list(uploads), **more
        )
        return result
    finally:
        if uploads:
            connection.notify("discard", uploads=list(uploads))


async def _upload(connection: Connection, name: str, source: Path) -> None:
    with source.open("rb") as file:
        while True:
            chunk = await asyncio.to_thread(file.read, protocol.CHUNK_BYTES)
            await connection.call("upload", chunk, name=name)
            if len(chunk) < protocol.CHUNK_BYTES:
                return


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
