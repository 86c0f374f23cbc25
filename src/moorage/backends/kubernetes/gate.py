"""Our dealings with a pod's helper, which takes the job's files and holds its command."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from typing import IO

from moorage.backends.executor import Ending, Launch, Unreachable
from moorage.backends.kubernetes import contents, names, scripts, status
from moorage.backends.kubernetes.api import ApiError, MissingRight
from moorage.backends.kubernetes.layout import Unfit
from moorage.backends.kubernetes.names import annotation
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.secrets import hostfile_of
from moorage.backends.kubernetes.tracked import Tracked

_CHUNK_BYTES = 256 * 1024
_MOST_TRIES = 20
_MOST_COMPLAINTS = 3
_PAUSE_SECONDS = 1


class Gate:
    """Either step can be repeated by a later server, from wherever it was cut off."""

    def __init__(self, tracked: Tracked, namespace: Namespace) -> None:
        self._tracked = tracked
        self._namespace = namespace

    async def deliver(self, launch: Launch, packers: asyncio.Semaphore) -> None:
        tracked = self._tracked
        # A pod that finds no room is tried again and again, and must not cost a clone each time.
        await tracked.until(lambda: tracked.pod["spec"].get("nodeName"))
        if self._is_moot() or not annotation(tracked.pod, names.AWAITS_FILES):
            return
        for_anyone = status.is_another_user_than_helper(tracked.pod)
        try:
            async with packers:
                if self._is_moot():
                    return
                tar = await asyncio.to_thread(contents.pack, launch, for_anyone=for_anyone)
        except Unfit as error:
            tracked.end(Ending.SETUP_FAILED, str(error))
            return
        except OSError as error:
            tracked.end(Ending.SETUP_FAILED, f"The server could not pack files: {error}.")
            return
        with tar:
            command = scripts.receive(os.fstat(tar.fileno()).st_size)
            if not await self._run(command, lambda: _chunks_of(tar), "files, repos"):
                return
        if launch.gated:
            patch = {"metadata": {"annotations": {names.AWAITS_FILES: None}}}
            tracked.see(await self._namespace.patch_pod(tracked.name, patch))
        else:
            await self._open(hostfile_of(launch).encode())

    async def release(self, hostfile: bytes) -> None:
        await self._tracked.until(lambda: not annotation(self._tracked.pod, names.AWAITS_FILES))
        await self._open(hostfile)

    async def _open(self, hostfile: bytes) -> None:
        async def whole() -> AsyncIterator[bytes]:
            yield hostfile

        await self._run(scripts.open_gate(len(hostfile)), whole, "helper_image")

    async def _run(
        self, command: tuple[str, ...], stdin: Callable[[], AsyncIterator[bytes]], field: str
    ) -> bool:
        """Whether it succeeded. If not, the attempt has ended or no longer needs it."""
        tracked = self._tracked
        await tracked.until(lambda: status.is_at_the_gate(tracked.pod) or self._is_moot())
        ending, message, complaints = Ending.REFUSED, "", 0
        for _ in range(_MOST_TRIES):
            if self._is_moot():
                return False
            try:
                async with tracked.patient_until_over(0):
                    problem = await self._namespace.run(
                        tracked.name, names.HELPER, command, stdin()
                    )
                if problem is None:
                    return True
                ending, message = Ending.SETUP_FAILED, f"{field}: {problem}"
                complaints += 1
            except MissingRight as error:
                ending, message = Ending.REFUSED, str(error)
                complaints += 1
            except (ApiError, Unreachable, TimeoutError) as error:
                ending, message = Ending.REFUSED, f"Could not reach the pod's helper: {error}"
            # An order that opens the gate may die of its own success, which takes a while to show.
            await tracked.until(self._is_moot, _PAUSE_SECONDS * (1 + complaints))
            if complaints == _MOST_COMPLAINTS:
                break
        if not self._is_moot():
            tracked.end(ending, message)
        return False

    def _is_moot(self) -> bool:
        pod = self._tracked.pod
        return self._tracked.is_over or status.is_leaving(pod) or status.is_helper_done(pod)


async def _chunks_of(file: IO[bytes]) -> AsyncIterator[bytes]:
    position = 0
    while chunk := await asyncio.to_thread(os.pread, file.fileno(), _CHUNK_BYTES, position):
        position += len(chunk)
        yield chunk
