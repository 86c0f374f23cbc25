"""Asking each running replica whether it can take requests."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from moorage.control import lifecycle
from moorage.control.control import Control
from moorage.control.traffic import reach_topic
from moorage.model.attempt import Attempt, Health
from moorage.model.probing import ProbeRecord
from moorage.model.replicas import probes_of, service_of
from moorage.model.units import duration
from moorage.spec.serving import Probe
from moorage.store.errors import StoreError

Ask = Callable[[str, Probe], Awaitable[int]]
"""Sends an attempt a probe's request, and returns the status. Raises `ConnectionError`."""

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1
# Without probes, any answer shows that it listens. Some WebSocket servers hang up on a HEAD.
_ANY_ANSWER = Probe.model_construct(type="http", interval=1, until_ready=True)


class Prober:
    def __init__(self, attempt_id: str, control: Control, ask: Ask) -> None:
        attempt = control.state.attempts[attempt_id]
        spec = control.state.runs[attempt.run_id].spec_of(attempt)
        self._id = attempt_id
        self._run_id = attempt.run_id
        self._control = control
        self._ask = ask
        self._probes = probes_of(service_of(spec)) or (_ANY_ANSWER,)
        self._records = [
            ProbeRecord(attempt.is_serving or (bool(p.until_ready) and _has_served(attempt)))
            for p in self._probes
        ]

    async def run(self) -> None:
        """Until the replica ends, or is to."""
        self._control.vitals.probes[self._id] = self._records
        try:
            async with asyncio.TaskGroup() as tasks:
                loops = [tasks.create_task(self._repeat(n)) for n in range(len(self._probes))]
                with self._control.writer.bell.listen(self._id) as changes:
                    while self._attempt():
                        await changes.wait()
                for loop in loops:
                    loop.cancel()
        finally:
            del self._control.vitals.probes[self._id]

    def _attempt(self) -> Attempt | None:
        attempt = self._control.state.attempts.get(self._id)
        return attempt if attempt and attempt.reason is None else None

    async def _repeat(self, index: int) -> None:
        probe, pause = self._probes[index], _FIRST_PAUSE_SECONDS
        while (attempt := self._attempt()) and not (probe.until_ready and _has_served(attempt)):
            await self._await_host()
            fault, was_answered = await self._check(probe)
            self._records[index] = self._records[index].after(
                fault, ready_after=probe.ready_after or 1, is_serving=attempt.is_serving
            )
            await self._report()
            if was_answered or _has_served(attempt):
                await asyncio.sleep(probe.interval_seconds)
            else:
                # Knocking where nothing listens yet costs the application nothing.
                await asyncio.sleep(pause)
                pause = min(pause * 1.25, _LONGEST_PAUSE_SECONDS)

    async def _await_host(self) -> None:
        """That we can't reach its host says nothing about the replica."""
        with self._control.writer.bell.listen(reach_topic(self._run_id)) as changes:
            while not self._control.traffic.launcher_of(self._id):
                await changes.wait()

    async def _check(self, probe: Probe) -> tuple[str | None, bool]:
        """What is wrong, if anything, and whether the application was there to hear it."""
        # A query may hold a key.
        what = f"probe {(probe.url or '/').partition('?')[0]}"
        timeout = probe.timeout_seconds
        try:
            async with asyncio.timeout(timeout):
                status = await self._ask(self._id, probe)
        except TimeoutError:
            return f"{what} got no answer in {duration(timeout)}", True
        except ConnectionError as error:
            return f"no answer on its port: {str(error).rstrip('.')}", False
        is_good = 200 <= status < 300 or probe is _ANY_ANSWER
        return None if is_good else f"{what} got status {status}", True

    async def _report(self) -> None:
        if (attempt := self._attempt()) is None:
            return
        failing = [record for record in self._records if not record.is_passing]
        if bool(failing) == attempt.is_serving:
            health, fault = (
                (Health.FAILING, failing[0].fault) if failing else (Health.PASSING, None)
            )
            # The next check reports it again.
            with suppress(StoreError):
                await self._control.writer.write(lifecycle.attempt_probed, self._id, health, fault)


def _has_served(attempt: Attempt) -> bool:
    return attempt.health is not Health.STARTING
