"""Waking whoever cares about a change."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
_Calls = dict[Hashable, dict[Callable[[], None], None]]


class Listener:
    """For one task. Every job and host has some, and an `asyncio.Event` is ten times the size."""

    __slots__ = ("_has_rung", "_sleeper")

    def __init__(self) -> None:
        self._has_rung = False
        self._sleeper: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._has_rung = True
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def wait(self, timeout_seconds: float | None = None) -> None:
        """Return once it has rung since the last wait, or the time is up."""
        if not self._has_rung:
            loop = asyncio.get_running_loop()
            self._sleeper = loop.create_future()
            timer = None if timeout_seconds is None else loop.call_later(timeout_seconds, self.ring)
            try:
                await self._sleeper
            finally:
                if timer:
                    timer.cancel()
        self._has_rung = False


class Bell:
    def __init__(self) -> None:
        self._calls: _Calls = {}

    def ring(self, topic: Hashable) -> None:
        for call in self._calls.get(topic, ()):
            call()

    def listen(self, *topics: Hashable) -> AbstractContextManager[Listener]:
        """Listen first, then look, then wait: that way no change is missed."""
        listener = Listener()
        return _Subscription(self._calls, topics, listener.ring, listener)

    def calling(self, call: Callable[[], None], *topics: Hashable) -> AbstractContextManager[None]:
        """For what has no task to spare for waiting."""
        return _Subscription(self._calls, topics, call, None)


@dataclass(slots=True)
class _Subscription(Generic[T]):
    calls: _Calls
    topics: tuple[Hashable, ...]
    call: Callable[[], None]
    result: T

    def __enter__(self) -> T:
        for topic in self.topics:
            self.calls.setdefault(topic, {})[self.call] = None
        return self.result

    def __exit__(self, *_: object) -> None:
        for topic in set(self.topics):
            del self.calls[topic][self.call]
            if not self.calls[topic]:
                del self.calls[topic]
