"""One attempt on an open connection: our wishes go out, and its facts come in."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from moorage.backends.executor import (
    Bound,
    Ended,
    Ending,
    Launch,
    Launcher,
    Output,
    Pulling,
    Ready,
    Started,
    Waiting,
)
from moorage.control import lifecycle, pods
from moorage.control.bell import Listener
from moorage.control.control import Control
from moorage.control.launches import launch_for
from moorage.control.renter import inquire_about
from moorage.control.secrets import Opened
from moorage.control.traffic import drained_topic
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus
from moorage.model.gang import may_start
from moorage.store.errors import StoreError
from moorage.store.logs import LogWriter

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE_SECONDS = 2
_PAST_ALL_OUTPUT = 2**62
_REASONS = {
    Ending.TIMED_OUT: AttemptReason.MAX_DURATION,
    Ending.OUT_OF_MEMORY: AttemptReason.OUT_OF_MEMORY,
    Ending.INTERRUPTED: AttemptReason.INTERRUPTED,
    Ending.NODE_FAILED: AttemptReason.UNREACHABLE,
    Ending.PULL_FAILED: AttemptReason.CONTAINER_ERROR,
}


def output_topic(attempt_id: str) -> tuple[str, str]:
    return ("output", attempt_id)


async def end_stray(executor: Launcher, attempt_id: str) -> None:
    """Kill an attempt that no row accounts for, and return once it is gone."""
    await executor.stop(attempt_id, 0)
    async for _ in executor.follow(attempt_id, _PAST_ALL_OUTPUT):
        pass
    await executor.forget(attempt_id)


async def raise_when_broken(executor: Launcher, place: str, control: Control) -> None:
    """Until then, it is among the open connections."""
    control.connections[executor] = place
    try:
        raise await executor.wait_broken()
    finally:
        del control.connections[executor]


class Driver:
    """Every step may be repeated, so a driver can take over at any point from one that died."""

    def __init__(self, attempt_id: str, executor: Launcher, control: Control) -> None:
        attempt = control.state.attempts[attempt_id]
        self._id = attempt.id
        self._run_id = attempt.run_id
        self._seat = attempt.seat
        self._executor = executor
        self._control = control
        self._write = control.writer.write
        project_id = control.state.runs[attempt.run_id].project_id
        self._secrets = Opened(control.state, project_id, control.store.vault)
        self._has_launched = False
        self._has_released = False
        self.has_seen_start = False
        self.may_launch = self._is_unsent(attempt)

    async def run(self) -> None:
        # Its run is saved whenever one of the run's attempts changes.
        with (
            self._control.writer.bell.listen(self._run_id) as changes,
            self._control.traffic.through(self._executor, self._id, self._run_id),
        ):
            await self._instruct()
            # To follow an attempt that the host has not been given would bury it.
            while self._is_unsent(self._control.state.attempts.get(self._id)):
                await changes.wait()
                await self._instruct()
            async with asyncio.TaskGroup() as tasks:
                steering = tasks.create_task(self._steer(changes))
                await self._record_until_saved()
                steering.cancel()
        self._control.vitals.ended(self._id)
        await self._executor.forget(self._id)

    async def _steer(self, changes: Listener) -> None:
        while True:
            await changes.wait()
            await self._instruct()

    async def _instruct(self) -> None:
        await self._drain()
        state = self._control.state
        attempt = state.attempts.get(self._id)
        if attempt is None or attempt.is_finished:
            return
        if attempt.status is AttemptStatus.TERMINATING:
            await self._executor.stop(self._id, self._grace_seconds(attempt))
        elif attempt.is_ready and not self._has_released:
            run = state.runs[self._run_id]
            if may_start(attempt, state.gang_of(attempt), run):
                self._has_released = True
                await self._hand_over(attempt, partial(self._executor.release, self._id))
        elif self._is_unsent(attempt) and not self._awaits_disks(attempt):
            await self._hand_over(attempt, self._executor.start)

    def _is_unsent(self, attempt: Attempt | None) -> bool:
        if attempt is None or self._has_launched:
            return False
        return attempt.status is AttemptStatus.PROVISIONING and not attempt.is_ready

    def _awaits_disks(self, attempt: Attempt) -> bool:
        assert attempt.seat is not None
        state = self._control.state
        rental = state.instances[attempt.seat.instance_id].rental
        volumes = state.volumes[state.runs[self._run_id].project_id]
        disks = (volumes[name].disk for name in attempt.seat.disks)
        return not all(
            d and rental and d.devices and d.machine_id == rental.machine_id for d in disks
        )

    async def _drain(self) -> None:
        """A replica that is no longer needed first finishes its requests, for `stop_duration`."""
        state, bell = self._control.state, self._control.writer.bell

        def is_draining() -> bool:
            attempt, run = state.attempts.get(self._id), state.runs.get(self._run_id)
            is_spare = attempt is not None and attempt.reason is AttemptReason.SCALED_DOWN
            is_in_use = self._control.traffic.open_requests(self._id) > 0
            return is_spare and is_in_use and run is not None and run.reason is None

        if is_draining():
            with (
                bell.listen(self._run_id, drained_topic(self._id)) as changes,
                suppress(TimeoutError),
            ):
                async with asyncio.timeout(self._grace_seconds(state.attempts[self._id])):
                    while is_draining():
                        await changes.wait()

    async def _hand_over(self, attempt: Attempt, call: Callable[[Launch], Awaitable[None]]) -> None:
        self._has_launched = True
        try:
            await call(launch_for(attempt, self._control, self._secrets))
        except (OSError, StoreError, ValueError) as error:
            # An earlier server may have started it, so it is stopped and not just written off.
            message = f"The server could not prepare the job: {error}"
            await self._write(
                lifecycle.stop_attempt, self._id, AttemptReason.EXECUTOR_ERROR, message
            )
            await self._instruct()

    def _grace_seconds(self, attempt: Attempt) -> int | None:
        if attempt.reason is AttemptReason.ABORTED:
            return 0
        run = self._control.state.runs[self._run_id]
        return run.job_of(attempt).stop_duration_seconds

    async def _record_until_saved(self) -> None:
        """The host keeps everything until we say so, so a full disk here loses nothing."""
        faults, logged = self._control.vitals.save_faults, None
        while True:
            try:
                return await self._record()
            except (OSError, StoreError) as error:
                if str(error) != logged:
                    logger.error("Could not save the progress of job %s: %s", self._id, error)
                faults[self._id] = logged = str(error)
            if self._is_unwanted():
                self._control.space.release_reserve()
            try:
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
            finally:
                del faults[self._id]

    def _is_unwanted(self) -> bool:
        run = self._control.state.runs.get(self._run_id)
        return run is None or (run.reason is not None and run.reason.is_users_wish)

    def _keep(self, data: bytes, log: LogWriter) -> None:
        control, now = self._control, self._control.writer.clock.now()
        if not log.is_cut and not control.space.has_room_for_output:
            # A run that is stopped must be able to end, or it could never be deleted.
            if not self._is_unwanted():
                raise StoreError("the server's disk is nearly full")
            log.cut("the server's disk was nearly full", now)
        size = log.size
        log.append(data, now)
        if log.size > size:
            control.writer.bell.ring(output_topic(self._id))

    async def _record(self) -> None:
        writer, pulls = self._control.writer, self._control.vitals.pulls
        is_pulling = False
        log = self._control.store.logs.writer(self._id, self._control.policy.log_quota)
        async for fact in self._executor.follow(self._id, log.received):
            match fact:
                case Output():
                    self._keep(fact.data, log)
                case Pulling():
                    pulls[self._id] = fact
                    if not is_pulling:
                        is_pulling = True
                        await self._write(lifecycle.attempt_pulling, self._id)
                case Ready():
                    await self._write(lifecycle.attempt_ready, self._id, fact.address)
                case Waiting():
                    message = self._without_secrets(fact.message)
                    await self._write(lifecycle.attempt_waiting, self._id, message)
                case Bound():
                    await self._write(pods.bind, self._id, fact.node)
                case Started():
                    self.has_seen_start = True
                    await self._write(
                        lifecycle.attempt_started,
                        self._id,
                        fact.at,
                        fact.working_dir,
                        fact.port,
                    )
                case Ended():
                    log.end(writer.clock.now())
                    await asyncio.to_thread(log.sync)
                    await self._record_ending(fact)

    async def _record_ending(self, fact: Ended) -> None:
        message = fact.message and self._without_secrets(fact.message)
        reason = _REASONS.get(fact.ending, AttemptReason.EXECUTOR_ERROR)
        if fact.ending is Ending.EXITED:
            reason = AttemptReason.EXITED_WITH_ERROR if fact.exit_status else AttemptReason.DONE
        seat, state = self._seat, self._control.state
        instance = state.rentals.get(seat.instance_id) if seat and seat.listing.is_spot else None
        if instance and fact.ending is not Ending.STOPPED and reason is not AttemptReason.DONE:
            await inquire_about(instance, self._control)
        if fact.ending in (Ending.REFUSED, Ending.NO_ROOM):
            await self._write(lifecycle.attempt_refused, self._id, fact.at, message or "")
        elif fact.ending is Ending.LOST:
            await self._write(lifecycle.attempt_lost, self._id, reason, message or "")
        else:
            ending = (reason, fact.at, message, fact.exit_status)
            await self._write(lifecycle.attempt_ended, self._id, *ending)

    def _without_secrets(self, message: str) -> str:
        attempt = self._control.state.attempts.get(self._id)
        if attempt and not attempt.is_finished and not self._has_launched:
            # An earlier driver launched it, so we have yet to learn which secrets it was given.
            with suppress(StoreError, ValueError):
                launch_for(attempt, self._control, self._secrets)
        return self._secrets.hide(message)
