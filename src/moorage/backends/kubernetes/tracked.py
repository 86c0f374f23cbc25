"""What one connection knows of one attempt."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from moorage.backends.executor import Ended, Ending, Fact, Waiting
from moorage.backends.kubernetes import names, status
from moorage.backends.kubernetes.names import Manifest


class Tracked:
    def __init__(self, attempt_id: str) -> None:
        self.name = names.pod_name(attempt_id)
        self.pod: Manifest = {}
        """The latest that was seen of it, even once it is gone."""
        self.is_gone = False
        self.facts: list[Fact] = []
        """So far, but for output and the ending."""
        self.ended: Ended | None = None
        self.parting: Ended | None = None
        """What it will have meant if the pod now vanishes."""
        self.is_dropped = False
        """Nothing more will be learned: it was forgotten, or the connection broke."""
        self.changed = asyncio.Event()
        """Set and replaced at each change. Take it before looking, and wait for it afterwards."""
        self._silences: dict[asyncio.Timeout, float] = {}

    @property
    def is_over(self) -> bool:
        return self.ended is not None or self.is_dropped

    def see(self, pod: Manifest | None) -> None:
        """Answers and the watch overtake each other, so what is older is ignored."""
        if pod and not self.is_gone and _version(pod) > _version(self.pod):
            self._read(pod)

    def see_gone(self, last: Manifest | None = None) -> None:
        self.is_gone = True
        self._read(last or self.pod)

    def note(self, fact: Fact) -> None:
        if isinstance(fact, Waiting):
            is_new = fact != next((f for f in reversed(self.facts) if isinstance(f, Waiting)), None)
        else:
            is_new = type(fact) not in map(type, self.facts)
        if is_new and not self.ended:
            self.facts.append(fact)
            self._ring()

    def end(self, ending: Ending, message: str) -> None:
        self.ended = self.ended or Ended(datetime.now(UTC), ending, None, message)
        self._ring()

    def drop(self) -> None:
        self.is_dropped = True
        self._ring()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Returns early if it is over."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self.is_over or condition()):
                    await self.changed.wait()

    @asynccontextmanager
    async def patient_until_over(self, seconds: float) -> AsyncIterator[None]:
        """Raise `TimeoutError` this long after it is over: a dead node's streams never end."""
        async with asyncio.timeout(seconds if self.is_over else None) as timeout:
            self._silences[timeout] = seconds
            try:
                yield
            finally:
                del self._silences[timeout]

    def _read(self, pod: Manifest) -> None:
        self.pod = pod
        ended = status.ending_of(pod, datetime.now(UTC), is_gone=self.is_gone)
        for fact in status.progress_of(pod):
            if not (ended and isinstance(fact, Waiting)):
                self.note(fact)
        self.ended = self.ended or (self.parting if self.is_gone else None) or ended
        self._ring()

    def _ring(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
        for timeout, seconds in self._silences.items():
            if self.is_over and timeout.when() is None:
                timeout.reschedule(asyncio.get_running_loop().time() + seconds)


def _version(pod: Manifest) -> int:
    return int(pod["metadata"]["resourceVersion"]) if pod else -1
