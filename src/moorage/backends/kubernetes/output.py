"""A job's output from an offset on, through dropped streams, until the last of it is read."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes import names
from moorage.backends.kubernetes.api import ApiError
from moorage.backends.kubernetes.cursor import Anchor, Cursor
from moorage.backends.kubernetes.names import annotation
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.tracked import Tracked

_ANCHOR_EVERY_BYTES = 256 * 1024
_PAUSE_SECONDS = 1
_SILENCE_SECONDS = 10
_LAST_READING_SECONDS = 30


class OutputReader:
    def __init__(self, tracked: Tracked, namespace: Namespace, offset: int) -> None:
        self._tracked = tracked
        self._namespace = namespace
        origin = annotation(tracked.pod, names.OUTPUT_ORIGIN)
        anchor = annotation(tracked.pod, names.OUTPUT_ANCHOR)
        self._saved = Anchor.parse(anchor) if anchor else None
        self._saved_gaps = 0
        self._cursor = Cursor(offset, origin.encode() if origin else None, self._saved)
        self.trouble: str | None = None
        """Why the end of the output could not be read, though the pod was still there."""

    async def read(self) -> AsyncGenerator[bytes]:
        """A reading that the kubelet breaks off ends just as a whole one does.

        So it is whole only when another, begun after the job's end, adds nothing.
        """
        tracked = self._tracked
        give_up_at, seems_whole = None, False
        while not (tracked.is_gone or tracked.is_dropped):
            is_last = tracked.ended is not None
            try:
                async with aclosing(self._read_once(follow=not is_last)) as chunks:
                    async for data in chunks:
                        seems_whole = False
                        yield data
                if is_last and seems_whole:
                    self.trouble = self._cursor.complaint.decode(errors="replace").strip() or None
                    return
                seems_whole = True
            except (ApiError, Unreachable, TimeoutError) as error:
                seems_whole = False
                if is_last:
                    give_up_at = give_up_at or time.monotonic() + _LAST_READING_SECONDS
                    if time.monotonic() >= give_up_at:
                        # Were the API server away, the watch would have given up before us.
                        self.trouble = str(error) or "its node does not answer"
                        return
                    await asyncio.sleep(_PAUSE_SECONDS)
            await tracked.until(lambda: False, _PAUSE_SECONDS)

    async def _read_once(self, *, follow: bool) -> AsyncGenerator[bytes]:
        log = self._namespace.log(self._tracked.name, follow=follow, since=self._cursor.rewind())
        async with aclosing(log) as chunks:
            while True:
                async with self._tracked.patient_until_over(_SILENCE_SECONDS):
                    chunk = await anext(chunks, None)
                if chunk is None:
                    return
                if data := self._cursor.take(chunk):
                    yield data
                    await self._save_anchor()

    async def _save_anchor(self) -> None:
        """It lets a later server find its place after the log has been rotated."""
        cursor, saved, tracked = self._cursor, self._saved, self._tracked
        if not (cursor.anchor and cursor.origin) or tracked.is_over:
            return
        is_recent = saved and cursor.anchor.offset - saved.offset < _ANCHOR_EVERY_BYTES
        if is_recent and cursor.gaps == self._saved_gaps:
            return
        self._saved, self._saved_gaps = cursor.anchor, cursor.gaps
        marks = {names.OUTPUT_ORIGIN: cursor.origin.decode(), names.OUTPUT_ANCHOR: str(self._saved)}
        with suppress(ApiError, Unreachable):
            await self._namespace.patch_pod(tracked.name, {"metadata": {"annotations": marks}})
