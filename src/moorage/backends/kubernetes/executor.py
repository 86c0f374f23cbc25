"""Runs attempts as pods, and follows them all through one watch."""

import asyncio
import math
import socket
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from moorage.agent.sessions.packets import NOT_RUNNING
from moorage.backends.exec import Invocation, Process
from moorage.backends.executor import (
    Ended,
    Ending,
    Fact,
    Launch,
    Launcher,
    Output,
    Started,
    Unreachable,
)
from moorage.backends.kubernetes import admission, names, status
from moorage.backends.kubernetes.api import Api, ApiError
from moorage.backends.kubernetes.forwarding import forward
from moorage.backends.kubernetes.gate import Gate
from moorage.backends.kubernetes.manifests import has_files
from moorage.backends.kubernetes.names import Manifest, annotation
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.output import OutputReader
from moorage.backends.kubernetes.sessions import run_inside
from moorage.backends.kubernetes.settings import ClusterSettings
from moorage.backends.kubernetes.steward import PAST_DEADLINE_SECONDS, Steward
from moorage.backends.kubernetes.tracked import Tracked
from moorage.backends.kubernetes.watch import Deleted, ListBegins, ListEnds, Put
from moorage.backends.relay import Relays

_MOST_TOMBSTONES = 10_000
_MOST_PACKERS = 4
_LONGEST_RELEASE_SECONDS = 5


@asynccontextmanager
async def open_executor(
    api: Api, settings: ClusterSettings, installation_id: str, *, confirmation_seconds: float = 30
) -> AsyncIterator[Launcher]:
    """`confirmation_seconds` is how long a node has to confirm that a pod has ended."""
    executor = _PodExecutor(Namespace(api, installation_id), settings, confirmation_seconds)
    try:
        await executor.open()
        yield executor
    finally:
        await executor.close()


class _PodExecutor:
    def __init__(
        self, namespace: Namespace, settings: ClusterSettings, confirmation_seconds: float
    ) -> None:
        self._namespace = namespace
        self._settings = settings
        self._confirmation_seconds = confirmation_seconds
        self._tracked: dict[str, Tracked] = {}
        # They can't outlive the connection, since nothing of ours may stay in the cluster.
        self._tombstones: dict[str, None] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._packers = asyncio.Semaphore(_MOST_PACKERS)
        # Not a TaskGroup, which would cancel our caller and wrap its exceptions in a group.
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._relays = Relays()
        self._fault: BaseException | None = None
        self._settled = asyncio.Event()
        """The first list has come, or never will."""
        self._broken = asyncio.Event()
        self._cause = ""

    async def open(self) -> None:
        self._spawn("", "watch", self._watch())
        await self._settled.wait()
        self._check()

    async def close(self) -> None:
        self._break("The connection to the cluster was closed.")
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._relays.aclose()
        if self._fault:
            raise self._fault

    async def list_attempts(self) -> frozenset[str]:
        with self._connected():
            found = [await self._namespace.attempt_ids(kind) for kind in ("pods", "secrets")]
        return frozenset(self._tracked).union(*found)

    async def start(self, launch: Launch) -> None:
        attempt_id = launch.attempt_id
        async with self._turn(attempt_id):
            if attempt_id in self._tombstones:
                return
            if attempt_id not in self._tracked:
                try:
                    pod = await admission.create_pod(self._namespace, launch, self._settings)
                except admission.REFUSALS as refusal:
                    # If an earlier try got through, a quota refuses this one on its account.
                    if await self._find(attempt_id) is None:
                        tracked = self._tracked[attempt_id] = Tracked(attempt_id)
                        tracked.is_gone = True
                        tracked.end(*admission.ending_for(refusal))
                        return
                else:
                    self._see(attempt_id, pod)
            tracked = self._tracked[attempt_id]
            if has_files(launch) and not tracked.is_over:
                delivery = Gate(tracked, self._namespace).deliver(launch, self._packers)
                self._spawn(attempt_id, "deliver", delivery)

    async def release(self, attempt_id: str, final: Launch | None = None) -> None:
        async with self._turn(attempt_id):
            tracked = await self._find(attempt_id)
            if not tracked or tracked.is_over or not annotation(tracked.pod, names.GATED):
                return
            if status.is_leaving(tracked.pod) or status.is_helper_done(tracked.pod):
                return
            try:
                hostfile = await admission.create_final_values(self._namespace, attempt_id, final)
            except admission.REFUSALS as refusal:
                tracked.end(*admission.ending_for(refusal))
                return
            gate = Gate(tracked, self._namespace)
            opening = self._spawn(attempt_id, "release", gate.release(hostfile))
        # A node that doesn't answer must not keep our caller from stopping the attempt.
        await asyncio.wait([opening], timeout=_LONGEST_RELEASE_SECONDS)

    async def stop(self, attempt_id: str, grace_seconds: int | None) -> None:
        async with self._turn(attempt_id):
            tracked = await self._find(attempt_id)
            if tracked is None:
                self._bury(attempt_id)
                return
            if not tracked.is_over and (patch := _stop_patch(tracked.pod, grace_seconds)):
                tracked.see(await self._namespace.patch_pod(tracked.name, patch))

    async def follow(self, attempt_id: str, offset: int) -> AsyncIterator[Fact]:
        async with self._turn(attempt_id):
            tracked = await self._find(attempt_id)
        if tracked is None:
            message = f"The cluster has no pod {names.pod_name(attempt_id)}."
            yield Ended(datetime.now(UTC), Ending.LOST, None, message)
            return
        told, trouble = 0, None
        while told < len(tracked.facts) or not tracked.is_over:
            if told == len(tracked.facts):
                await tracked.changed.wait()
                continue
            fact = tracked.facts[told]
            told += 1
            if isinstance(fact, Started):
                # Whoever has heard of the start may count on `max_duration`, and go away.
                await tracked.until(lambda: status.is_duration_limited(tracked.pod))
                self._check()
            yield fact
            if isinstance(fact, Started):
                reader = OutputReader(tracked, self._namespace, offset)
                async with aclosing(reader.read()) as chunks:
                    async for data in chunks:
                        yield Output(data)
                trouble = reader.trouble
        self._check()
        ended = tracked.ended or Ended(datetime.now(UTC), Ending.LOST, None, "It was forgotten.")
        if trouble and "deletionTimestamp" not in tracked.pod["metadata"]:
            notice = f"The last of the output could not be read: {trouble}"
            ended = replace(ended, message=" ".join(filter(None, (ended.message, notice))))
        yield ended

    async def connect(self, attempt_id: str, port: int) -> socket.socket:
        self._check()
        tracked = self._tracked.get(attempt_id)
        if not tracked or tracked.is_over or not status.is_running(tracked.pod):
            raise ConnectionError(NOT_RUNNING)
        return await self._relays.open(forward(tracked, self._namespace, port))

    def exec(self, attempt_id: str, invocation: Invocation) -> AbstractAsyncContextManager[Process]:
        return run_inside(self._tracked.get(attempt_id), self._namespace, invocation, self._check)

    async def forget(self, attempt_id: str) -> None:
        async with self._turn(attempt_id):
            tracked = await self._find(attempt_id)
            if tracked and not tracked.ended:
                return
            if tracked and await self._namespace.get("pods", tracked.name):
                await self._namespace.delete_pod(tracked.name, 0)
            try:
                await self._namespace.delete_secrets(attempt_id)
            finally:
                self._bury(attempt_id)

    async def wait_broken(self) -> Unreachable:
        await self._broken.wait()
        return Unreachable(self._cause)

    async def _watch(self) -> None:
        unlisted: set[str] = set()
        async with aclosing(self._namespace.watch_pods()) as events:
            async for event in events:
                match event:
                    case ListBegins():
                        unlisted = {id for id, each in self._tracked.items() if not each.is_gone}
                    case Put(pod) if (attempt_id := _attempt_id(pod)) is not None:
                        unlisted.discard(attempt_id)
                        if attempt_id in self._tracked or attempt_id not in self._tombstones:
                            self._see(attempt_id, pod)
                    case Deleted(pod) if tracked := self._tracked.get(_attempt_id(pod) or ""):
                        if tracked.pod:
                            tracked.see_gone(pod)
                    case ListEnds():
                        for attempt_id in unlisted:
                            await self._confirm_absence(attempt_id)
                        self._settled.set()

    async def _confirm_absence(self, attempt_id: str) -> None:
        """It may only be younger than the list."""
        tracked = self._tracked.get(attempt_id)
        if tracked and not await self._namespace.get("pods", tracked.name):
            tracked.see_gone()

    async def _find(self, attempt_id: str) -> Tracked | None:
        """The watch may be behind another connection's `start`."""
        name = names.pod_name(attempt_id)
        if attempt_id not in self._tracked and (pod := await self._namespace.get("pods", name)):
            self._see(attempt_id, pod)
        return self._tracked.get(attempt_id)

    def _see(self, attempt_id: str, pod: Manifest) -> None:
        self._check()
        if attempt_id in self._tracked:
            self._tracked[attempt_id].see(pod)
            return
        tracked = self._tracked[attempt_id] = Tracked(attempt_id)
        tracked.see(pod)
        steward = Steward(tracked, self._namespace, self._confirmation_seconds)
        # The watch may tell of a new pod before the answer to its creation does.
        self._spawn(attempt_id, "steward", steward.run(is_new=self._settled.is_set()))

    def _bury(self, attempt_id: str) -> None:
        if tracked := self._tracked.pop(attempt_id, None):
            tracked.drop()
        self._tombstones[attempt_id] = None
        if len(self._tombstones) > _MOST_TOMBSTONES:
            del self._tombstones[next(iter(self._tombstones))]

    def _spawn(
        self, attempt_id: str, purpose: str, work: Coroutine[None, None, None]
    ) -> asyncio.Task[None]:
        """Unless the same is under way. If it fails, the connection breaks."""
        key = (attempt_id, purpose)
        if key in self._tasks or self._broken.is_set():
            work.close()
            self._check()
        else:
            self._tasks[key] = asyncio.create_task(work)
            self._tasks[key].add_done_callback(lambda _: self._reap(key))
        return self._tasks[key]

    def _reap(self, key: tuple[str, str]) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled() and (error := task.exception()):
            if not isinstance(error, ApiError | Unreachable):
                self._fault = self._fault or error
            self._break(_explain(error))

    @asynccontextmanager
    async def _turn(self, attempt_id: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(attempt_id, asyncio.Lock()):
            with self._connected():
                yield

    @contextmanager
    def _connected(self) -> Iterator[None]:
        self._check()
        try:
            yield
        except (ApiError, Unreachable) as error:
            self._break(_explain(error))
            raise Unreachable(self._cause) from error

    def _check(self) -> None:
        if self._broken.is_set():
            raise Unreachable(self._cause)

    def _break(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._broken.set()
        self._settled.set()
        for task in self._tasks.values():
            task.cancel()
        self._relays.cut()
        for tracked in self._tracked.values():
            tracked.drop()


def _stop_patch(pod: Manifest, grace_seconds: int | None) -> Manifest | None:
    kill_at = math.inf if grace_seconds is None else time.time() + grace_seconds
    earlier = annotation(pod, names.KILL_AT)
    has_exited = status.started_at(pod) and not status.is_running(pod)
    if has_exited or (earlier and float(earlier) <= kill_at):
        return None
    patch: Manifest = {"metadata": {"annotations": {names.KILL_AT: repr(kill_at)}}}
    if grace_seconds != 0 and status.is_running(pod):
        patch["spec"] = {"activeDeadlineSeconds": PAST_DEADLINE_SECONDS}
    return patch


def _attempt_id(pod: Manifest) -> str | None:
    attempt_id: str | None = pod["metadata"].get("labels", {}).get(names.ATTEMPT)
    # Someone's copy of a pod of ours, as `kubectl debug` makes, is not that attempt.
    if attempt_id and pod["metadata"]["name"] == names.pod_name(attempt_id):
        return attempt_id
    return None


def _explain(error: BaseException) -> str:
    return str(error) if isinstance(error, Unreachable) else f"The cluster refused us: {error}"
