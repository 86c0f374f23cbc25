"""Requests on their way to replicas. All this is kept in memory, and bypasses the writer."""

import asyncio
import socket
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from moorage.backends.executor import Launcher, Unreachable
from moorage.control.access import while_member
from moorage.control.bell import Bell
from moorage.control.policy import Policy
from moorage.control.state import State
from moorage.model.account import User
from moorage.model.attempt import Health
from moorage.model.replicas import bounds_of, groups_of, may_sleep, service_of
from moorage.model.run import Run
from moorage.model.units import duration

MOST_WAITING = 1000
"""Requests of one service that wait for a replica."""

_LONGEST_WINDOW_SECONDS = 300


class NoReplica(Exception):
    """The message is for the service's users."""


def demand_topic(run_id: str) -> tuple[str, str]:
    return ("demand", run_id)


def reach_topic(run_id: str) -> tuple[str, str]:
    return ("reach", run_id)


def drained_topic(attempt_id: str) -> tuple[str, str]:
    return ("drained", attempt_id)


class Load:
    """The requests of one service."""

    def __init__(self) -> None:
        self.open = 0
        self.waiting = 0
        self.total = 0
        self.serving: tuple[Run | None, Sequence[str]] = (None, ())
        """The attempts that take requests, and the version of the run that this holds for."""
        self._by_second: deque[list[int]] = deque(maxlen=_LONGEST_WINDOW_SECONDS + 1)

    def count(self, now: float) -> bool:
        """Returns whether it is the first of its second."""
        self.total += 1
        if is_first := not self._by_second or self._by_second[-1][0] != int(now):
            self._by_second.append([int(now), 0])
        self._by_second[-1][1] += 1
        return is_first

    def rps(self, window_seconds: int, now: float) -> float:
        since = int(now) - window_seconds
        return sum(count for second, count in self._by_second if second > since) / window_seconds


class Traffic:
    def __init__(self, state: State, bell: Bell, policy: Policy) -> None:
        self._state = state
        self._bell = bell
        self._policy = policy
        self._loads: dict[str, Load] = {}
        self._open: Counter[str] = Counter()
        self._launchers: dict[str, Launcher] = {}

    def load_of(self, run_id: str) -> Load:
        load = self._loads.get(run_id) or Load()
        if run_id in self._state.runs:
            self._loads[run_id] = load
        return load

    def forget(self, run_id: str) -> None:
        self._loads.pop(run_id, None)

    def open_requests(self, attempt_id: str) -> int:
        return self._open[attempt_id]

    def launcher_of(self, attempt_id: str) -> Launcher | None:
        return self._launchers.get(attempt_id)

    @contextmanager
    def through(self, launcher: Launcher, attempt_id: str, run_id: str) -> Iterator[None]:
        """For as long as there is a connection to where the attempt runs."""
        self._launchers[attempt_id] = launcher
        self._bell.ring(reach_topic(run_id))
        try:
            yield
        finally:
            del self._launchers[attempt_id]

    async def connect(self, attempt_id: str) -> socket.socket:
        """To the port that a replica serves on. Raises `ConnectionError`."""
        attempt, launcher = self._state.attempts.get(attempt_id), self._launchers.get(attempt_id)
        if attempt is None or attempt.is_finished:
            raise ConnectionError("the replica has ended")
        if launcher is None:
            raise ConnectionError("the replica's host can't be reached")
        declared = service_of(self._state.runs[attempt.run_id].spec_of(attempt)).port
        try:
            return await launcher.connect(attempt_id, attempt.port or declared.container_port)
        except Unreachable as error:
            raise ConnectionError(str(error)) from None

    def while_member(
        self, user: User, run: Run, end: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """For a request that was let in because of who sent it."""
        return while_member(self._state, self._bell, user, run.project_id, end)

    @contextmanager
    def visit(self, run_id: str) -> Iterator["Visit"]:
        """One request, from its arrival to the end of its reply."""
        load, visit = self.load_of(run_id), Visit(self, run_id)
        load.open += 1
        if load.count(asyncio.get_running_loop().time()):
            self._bell.ring(demand_topic(run_id))
        try:
            yield visit
        finally:
            load.open -= 1
            if visit.held:
                self.release(visit.held)

    async def take(self, run_id: str, tried: Sequence[str]) -> str:
        """The replica with the fewest open requests, which then has one more."""
        load = self.load_of(run_id)
        usable = self._usable(run_id, load, tried) or await self._await_usable(run_id, load, tried)
        # Equals take turns.
        turn = load.total % len(usable)
        chosen = min(usable[turn:] + usable[:turn], key=self._open.__getitem__)
        self._open[chosen] += 1
        return chosen

    def release(self, attempt_id: str) -> None:
        self._open[attempt_id] -= 1
        if not self._open[attempt_id]:
            del self._open[attempt_id]
            self._bell.ring(drained_topic(attempt_id))

    def _usable(self, run_id: str, load: Load, tried: Sequence[str]) -> list[str]:
        if (run := self._state.runs.get(run_id)) is None:
            return []
        if load.serving[0] is not run:
            load.serving = (run, [a.id for a in self._state.attempts_of(run) if a.is_serving])
        return [each for each in load.serving[1] if each in self._launchers and each not in tried]

    async def _await_usable(self, run_id: str, load: Load, tried: Sequence[str]) -> list[str]:
        if tried:
            raise NoReplica("No other replica is ready.")
        if load.waiting >= MOST_WAITING:
            raise NoReplica(f"{MOST_WAITING} requests are already waiting for a replica.")
        load.waiting += 1
        self._bell.ring(demand_topic(run_id))
        try:
            with self._bell.listen(run_id, reach_topic(run_id)) as changes, suppress(TimeoutError):
                async with asyncio.timeout(self._policy.wake_timeout):
                    while not (usable := self._usable(run_id, load, tried)):
                        if cause := self._why_not_wait(run_id):
                            raise NoReplica(cause)
                        await changes.wait()
                    return usable
        finally:
            load.waiting -= 1
        raise NoReplica(f"No replica became ready within {duration(self._policy.wake_timeout)}.")

    def _why_not_wait(self, run_id: str) -> str | None:
        """A request waits out a gap that we made: a wake-up, or a stop and start."""
        run = self._state.runs.get(run_id)
        if run is None or run.reason:
            return "The service is ending."
        service = service_of(run.spec)
        replicas = [each for each in self._state.unfinished_of(run) if each.reason is None]
        seats = (each.seat for each in replicas if each.is_serving and each.seat)
        if any(self._state.fault_of(self._state.instances[seat.instance_id]) for seat in seats):
            return "The hosts of its replicas can't be reached."
        if any(each.health is Health.FAILING for each in replicas):
            return "Its replicas fail their probes."
        if run.due_at:
            return "A replica failed, and will be replaced." if run.failures else "It starts later."
        if not any(bounds_of(group)[1] for group in groups_of(service).values()):
            return "It is set to have no replicas."
        is_expected = run.service.proven_num is not None or may_sleep(service)
        return None if is_expected else "No replica is ready yet."


class Visit:
    def __init__(self, traffic: Traffic, run_id: str) -> None:
        self.held: str | None = None
        self._traffic = traffic
        self._run_id = run_id
        self._tried: list[str] = []

    async def replica(self) -> str:
        """The id of the attempt to send it to; if asked again, another. Raises `NoReplica`."""
        if self.held:
            self._traffic.release(self.held)
            self._tried.append(self.held)
            self.held = None
        self.held = await self._traffic.take(self._run_id, self._tried)
        return self.held
