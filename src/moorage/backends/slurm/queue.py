"""One `squeue` for all who want to know, and none while nobody does."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from moorage.backends.slurm.listings import Job, jobs_command, read_jobs
from moorage.backends.slurm.login import CommandFailed, LoginNode

logger = logging.getLogger(__name__)

_SHORTEST_GAP_SECONDS = 0.1
_LONGEST_GAP_SECONDS = 10
# Polls this close together are fine for a moment, as when a job ends, but not all day.
_BURST = 10
_SUSTAINED_GAP_SECONDS = 0.5


class Queue:
    def __init__(self, login: LoginNode, user: str) -> None:
        self._login = login
        self._user = user
        self._deadlines: dict[asyncio.Future[Mapping[str, Job]], float] = {}
        self._asked = asyncio.Event()

    def look(self, within_seconds: float) -> asyncio.Future[Mapping[str, Job]]:
        """Our user's jobs by name, from the next poll to succeed. It may be cancelled."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Mapping[str, Job]] = loop.create_future()
        self._deadlines[answer] = loop.time() + within_seconds
        answer.add_done_callback(self._deadlines.pop)
        self._asked.set()
        return answer

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        gap_seconds, paid_until = _SHORTEST_GAP_SECONDS, 0.0
        while True:
            await self._await_deadline()
            askers = list(self._deadlines)
            try:
                jobs = read_jobs(await self._login.run(*jobs_command(self._user)))
            except CommandFailed as error:
                if gap_seconds == _SHORTEST_GAP_SECONDS:
                    logger.warning("squeue failed, and will be tried again: %s", error)
                gap_seconds = min(gap_seconds * 2, _LONGEST_GAP_SECONDS)
            else:
                gap_seconds = _SHORTEST_GAP_SECONDS
                for asker in askers:
                    if not asker.done():
                        asker.set_result(jobs)
            paid_until = max(paid_until, clock()) + _SUSTAINED_GAP_SECONDS
            debt_seconds = paid_until - clock() - _BURST * _SUSTAINED_GAP_SECONDS
            await asyncio.sleep(max(gap_seconds, debt_seconds))

    async def _await_deadline(self) -> None:
        while True:
            self._asked.clear()
            due = (at for asker, at in self._deadlines.items() if not asker.done())
            deadline = min(due, default=None)
            if deadline is not None and deadline <= asyncio.get_running_loop().time():
                return
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._asked.wait()
