"""Waking whoever cares about a change."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress


class Listener:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, timeout_seconds: float | None = None) -> None:
        """Return once it has rung since the last wait, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._rung.wait()
        self._rung.clear()


class Bell:
    def __init__(self) -> None:
        self._listeners: dict[Hashable, dict[Callable[[], None], None]] = {}

    def ring(self, topic: Hashable) -> None:
        for call in self._listeners.get(topic, ()):
            call()

    @contextmanager
    def listen(self, *topics: Hashable) -> Iterator[Listener]:
        """Listen first, then look, then wait: that way no change is missed."""
        listener = Listener()
        with self.calling(listener.ring, *topics):
            yield listener

    @contextmanager
    def calling(self, call: Callable[[], None], *topics: Hashable) -> Iterator[None]:
        """For what has no task to spare for waiting."""
        for topic in topics:
            self._listeners.setdefault(topic, {})[call] = None
        try:
            yield
        finally:
            for topic in set(topics):
                del self._listeners[topic][call]
                if not self._listeners[topic]:
                    del self._listeners[topic]
