"""One attempt on an open connection: our wishes go out, and its facts come in."""

import asyncio
import logging

from moorage.backends.executor import Ended, Ending, Executor, Output, Started
from moorage.control import lifecycle
from moorage.control.bell import Listener
from moorage.control.launches import launch_for
from moorage.control.writer import Writer
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus
from moorage.model.job import jobs_of
from moorage.store.errors import StoreError
from moorage.store.store import Store

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE_SECONDS = 2


def output_topic(attempt_id: str) -> tuple[str, str]:
    return ("output", attempt_id)


class Driver:
    """Every step may be repeated, so a driver can take over at any point from one that died."""

    def __init__(self, attempt_id: str, executor: Executor, writer: Writer, store: Store) -> None:
        self._id = attempt_id
        self._executor = executor
        self._writer = writer
        self._store = store
        self._has_launched = False

    async def run(self) -> None:
        with self._writer.bell.listen(self._id) as changes:
            await self._instruct()
            async with asyncio.TaskGroup() as tasks:
                steering = tasks.create_task(self._steer(changes))
                await self._record_until_saved()
                steering.cancel()
        await self._executor.forget(self._id)

    async def _steer(self, changes: Listener) -> None:
        while True:
            await changes.wait()
            await self._instruct()

    async def _instruct(self) -> None:
        attempt = self._writer.state.attempts.get(self._id)
        if attempt is None:
            return
        if attempt.status is AttemptStatus.TERMINATING:
            await self._executor.stop(self._id, self._grace_seconds(attempt))
        elif attempt.status is AttemptStatus.PROVISIONING and not self._has_launched:
            self._has_launched = True
            await self._launch(attempt)

    async def _launch(self, attempt: Attempt) -> None:
        try:
            await self._executor.start(launch_for(attempt, self._writer.state, self._store))
        except (OSError, StoreError) as error:
            # An earlier server may have started it, so it is stopped and not just written off.
            message = f"The server could not prepare the job: {error}"
            await self._writer.write(lifecycle.abandon, self._id, message)
            await self._instruct()

    def _grace_seconds(self, attempt: Attempt) -> int | None:
        if attempt.reason is AttemptReason.ABORTED:
            return 0
        run = self._writer.state.runs[attempt.run_id]
        return jobs_of(run.spec)[attempt.job_num].stop_duration_seconds

    async def _record_until_saved(self) -> None:
        """The host keeps everything until we say so, so a full disk here loses nothing."""
        while True:
            try:
                return await self._record()
            except (OSError, StoreError) as error:
                logger.error("Could not save the progress of job %s: %s", self._id, error)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    async def _record(self) -> None:
        write = self._writer.write
        with self._store.logs.writer(self._id) as log:
            async for fact in self._executor.follow(self._id, log.size):
                match fact:
                    case Output():
                        log.append(fact.data, self._writer.clock.now())
                        self._writer.bell.ring(output_topic(self._id))
                    case Started():
                        await write(lifecycle.attempt_started, self._id, fact.at, fact.working_dir)
                    case Ended():
                        await asyncio.to_thread(log.sync)
                        ending = (_reason(fact), fact.at, fact.message, fact.exit_status)
                        await write(lifecycle.attempt_ended, self._id, *ending)


def _reason(fact: Ended) -> AttemptReason:
    match fact.ending:
        case Ending.EXITED:
            return AttemptReason.EXITED_WITH_ERROR if fact.exit_status else AttemptReason.DONE
        case Ending.TIMED_OUT:
            return AttemptReason.MAX_DURATION
        case _:
            return AttemptReason.EXECUTOR_ERROR
