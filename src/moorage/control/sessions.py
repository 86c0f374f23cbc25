"""People at work inside runs. All this is kept in memory."""

import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

from moorage.backends.exec import Invocation, Process
from moorage.backends.executor import Launcher, Unreachable
from moorage.control.bell import Bell
from moorage.control.traffic import Traffic


def sessions_topic(run_id: str) -> tuple[str, str]:
    return ("sessions", run_id)


class Sessions:
    def __init__(self, traffic: Traffic, bell: Bell) -> None:
        self._traffic = traffic
        self._bell = bell
        self._open: Counter[str] = Counter()

    def are_open(self, run_id: str) -> bool:
        return run_id in self._open

    @contextmanager
    def held(self, run_id: str) -> Iterator[None]:
        """For as long as someone is connected, which keeps `inactivity_duration` from counting."""
        self._open[run_id] += 1
        self._bell.ring(sessions_topic(run_id))
        try:
            yield
        finally:
            self._open -= Counter([run_id])
            self._bell.ring(sessions_topic(run_id))

    def exec(self, attempt_id: str, invocation: Invocation) -> AbstractAsyncContextManager[Process]:
        """Raises `ExecRefused` or `Unreachable`."""
        return self._launcher(attempt_id).exec(attempt_id, invocation)

    async def connect(self, attempt_id: str, port: int) -> socket.socket:
        """Raises `ConnectionError` or `Unreachable`."""
        return await self._launcher(attempt_id).connect(attempt_id, port)

    def _launcher(self, attempt_id: str) -> Launcher:
        if launcher := self._traffic.launcher_of(attempt_id):
            return launcher
        raise Unreachable("The server has no connection to where the job runs.")
