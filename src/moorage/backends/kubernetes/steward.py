"""The deadlines of one pod. They are in its manifest, so any server can take them over."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from moorage.backends.executor import Ended, Ending, Unreachable, Waiting
from moorage.backends.kubernetes import names, scripts, status
from moorage.backends.kubernetes.api import ApiError
from moorage.backends.kubernetes.names import annotation
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.tracked import Tracked

PAST_DEADLINE_SECONDS = 1
"""The kubelet stops a pod that is past its deadline as if it were deleted, but keeps its output."""

_WARNINGS_EVERY_SECONDS = 2
_KILL_EVERY_SECONDS = 1
_LONGEST_KILL_SECONDS = 5
_STATUS_LAG_SECONDS = 5


class Steward:
    """Each step returns when it is next due, in seconds since the epoch."""

    def __init__(self, tracked: Tracked, namespace: Namespace, confirmation_seconds: float) -> None:
        self._tracked = tracked
        self._namespace = namespace
        self._confirmation_seconds = confirmation_seconds
        self._first_seen: dict[str, float] = {}
        self._warnings_due: float | None = None

    async def run(self, *, is_new: bool) -> None:
        tracked = self._tracked
        # A pod's own time is in whole seconds, and by another clock.
        stamp = datetime.fromisoformat(tracked.pod["metadata"]["creationTimestamp"]).timestamp()
        created_at = time.time() if is_new else min(time.time(), stamp + 1)
        while not tracked.is_over:
            changed = tracked.changed
            if status.is_leaving(tracked.pod):
                due = await self._see_off()
            elif not tracked.pod["spec"].get("nodeName"):
                due = await self._await_node(created_at)
            elif not status.started_at(tracked.pod):
                due = await self._explain_delay()
            else:
                await self._lower_deadline(status.deadline_seconds(tracked.pod))
                due = math.inf
            with suppress(TimeoutError):
                async with asyncio.timeout(None if due == math.inf else due - time.time()):
                    await changed.wait()

    async def _await_node(self, created_at: float) -> float:
        tracked, pod = self._tracked, self._tracked.pod
        due = created_at + int(annotation(pod, names.PATIENCE_SECONDS) or 0)
        if time.time() < due:
            return due
        message = status.hold_up(pod) or "The cluster's scheduler did not get to the pod in time."
        tracked.parting = Ended(datetime.now(UTC), Ending.NO_ROOM, None, message)
        # The version makes it fail if the pod has been bound meanwhile.
        if await self._namespace.delete_pod(tracked.name, 0, pod["metadata"]["resourceVersion"]):
            tracked.see_gone()
        elif not tracked.is_gone:
            tracked.parting = None
        return math.inf

    async def _explain_delay(self) -> float:
        """A volume that won't mount, or a network that won't come up, shows only in events."""
        pod = self._tracked.pod
        if status.is_at_the_gate(pod) or status.hold_up(pod):
            return math.inf
        if self._warnings_due is None or time.time() >= self._warnings_due:
            if self._warnings_due and (warning := await self._namespace.latest_warning(pod)):
                self._tracked.note(Waiting(warning))
            waited = time.time() - self._since("bound")
            self._warnings_due = time.time() + min(_WARNINGS_EVERY_SECONDS + waited / 10, 30)
        return self._warnings_due

    async def _lower_deadline(self, seconds: int | None) -> None:
        tracked = self._tracked
        if seconds and seconds < tracked.pod["spec"].get("activeDeadlineSeconds", math.inf):
            patch = {"spec": {"activeDeadlineSeconds": seconds}}
            try:
                tracked.see(await self._namespace.patch_pod(tracked.name, patch))
            except ApiError as error:
                if error.status != 422:  # A stop has lowered it further.
                    raise

    async def _see_off(self) -> float:
        pod = self._tracked.pod
        kill_at = float(annotation(pod, names.KILL_AT) or math.inf)
        is_overdue = time.time() >= kill_at
        has_started = status.started_at(pod) is not None
        grace_seconds = pod["metadata"].get("deletionGracePeriodSeconds")

        expected = [self._since("overdue")] if is_overdue else []
        if grace_seconds is not None:
            expected.append(self._since(f"deleted with {grace_seconds}") + grace_seconds)
        if status.is_out_of_touch(pod) or not has_started:
            expected.append(self._since("silent"))
        else:
            self._first_seen.pop("silent", None)
        give_up_at = min(expected, default=math.inf) + self._confirmation_seconds
        if time.time() >= give_up_at:
            await self._abandon()
            return math.inf

        if not has_started and grace_seconds is None:
            return min(give_up_at, await self._forestall(kill_at))
        if is_overdue and status.is_running(pod):
            await self._kill()
            return min(give_up_at, time.time() + _KILL_EVERY_SECONDS)
        if grace_seconds is None and status.is_running(pod):
            await self._lower_deadline(PAST_DEADLINE_SECONDS)  # It started as it was being stopped.
        return give_up_at if is_overdue else min(give_up_at, kill_at)

    async def _forestall(self, kill_at: float) -> float:
        """Its command may have begun unreported, and a deletion would take the output with it."""
        spec, delete_at = self._tracked.pod["spec"], self._since("stopped") + _STATUS_LAG_SECONDS
        if spec.get("nodeName") and time.time() < delete_at:
            await self._lower_deadline(PAST_DEADLINE_SECONDS)
            return delete_at
        # Only a deletion interrupts a pull. The grace is for a command that is just starting.
        seconds = min(kill_at - time.time(), spec["terminationGracePeriodSeconds"])
        await self._namespace.delete_pod(self._tracked.name, max(1, math.ceil(seconds)))
        return math.inf

    async def _kill(self) -> None:
        """From inside if possible, because a deletion takes the output with it."""
        tracked = self._tracked
        with suppress(ApiError, Unreachable, TimeoutError):
            async with asyncio.timeout(_LONGEST_KILL_SECONDS):
                await self._namespace.run(tracked.name, names.JOB, scripts.KILL)
        # Its answer proves nothing: a kill that works may die with the container.
        is_futile = time.time() - self._since("overdue") >= _LONGEST_KILL_SECONDS
        if is_futile and status.is_running(tracked.pod):
            await self._namespace.delete_pod(tracked.name, 1)

    async def _abandon(self) -> None:
        tracked = self._tracked
        ended = status.ending_of(tracked.pod, datetime.now(UTC), is_gone=True)
        assert ended is not None
        silence = f"Node {tracked.pod['spec'].get('nodeName')} did not confirm that the job ended."
        tracked.parting = replace(ended, message=" ".join(filter(None, (ended.message, silence))))
        await self._namespace.delete_pod(tracked.name, 0)
        tracked.see_gone()

    def _since(self, what: str) -> float:
        return self._first_seen.setdefault(what, time.time())
