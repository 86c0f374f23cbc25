"""Stopping the dev environments that nobody is connected to."""

import asyncio
from contextlib import suppress

from moorage.control import lifecycle
from moorage.control.control import Control
from moorage.control.sessions import sessions_topic
from moorage.control.tasks import tend_each
from moorage.control.writer import NEW_DEV_ENVIRONMENT
from moorage.model.attempt import AttemptReason, AttemptStatus
from moorage.model.units import duration
from moorage.spec.dev_environment import DevEnvironment
from moorage.store.errors import StoreError

_RETRY_SECONDS = 5


async def keep_dev_environments(control: Control) -> None:
    runs = control.state.runs.values()
    with control.writer.bell.listen(NEW_DEV_ENVIRONMENT) as arrivals:
        await tend_each(
            arrivals,
            lambda: (run.id for run in runs if isinstance(run.spec.configuration, DevEnvironment)),
            lambda run_id: _watch(run_id, control),
        )


async def _watch(run_id: str, control: Control) -> None:
    """Time in which nobody could connect doesn't count: a server's restart starts it over."""
    state, time = control.state, asyncio.get_running_loop().time
    quiet_since = None
    with control.writer.bell.listen(run_id, sessions_topic(run_id)) as changes:
        while run := state.runs.get(run_id):
            assert isinstance(run.spec.configuration, DevEnvironment)
            limit = run.spec.configuration.inactivity_duration
            running = [a for a in state.attempts_of(run) if a.status is AttemptStatus.RUNNING]
            if not running or not isinstance(limit, int) or control.sessions.are_open(run_id):
                quiet_since = None
                await changes.wait()
                continue
            quiet_since = quiet_since or time()
            if (left := quiet_since + limit - time()) <= 0:
                message = f"Nobody was connected for {duration(limit)}."
                with suppress(StoreError):
                    stop = (running[0].id, AttemptReason.INACTIVE, message)
                    await control.writer.write(lifecycle.stop_attempt, *stop)
            await changes.wait(left if left > 0 else _RETRY_SECONDS)
