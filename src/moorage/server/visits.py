"""A user inside a running job: who may be, in which job, and for how long."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from moorage.backends.exec import ExecRefused, Invocation, Process, Terminal
from moorage.backends.executor import Unreachable
from moorage.control import access, events
from moorage.control.bootstrap import LOCAL
from moorage.control.control import Control
from moorage.control.errors import NotFound, Refused
from moorage.control.state import State
from moorage.control.traffic import reach_topic
from moorage.model.account import Role, User
from moorage.model.attempt import Attempt
from moorage.model.run import Run
from moorage.server.api.context import CLOSING, Activity
from moorage.store.errors import StoreError
from moorage.store.queries import RunRecord
from moorage.wire.runs import job_in_words

logger = logging.getLogger(__name__)

_REACH_SECONDS = 10
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Never a login shell: /etc/profile would reset the job's PATH.
_SHELL = """
for shell in "$1" "$SHELL" bash sh; do SHELL=$(command -v "$shell") && break; done 2>/dev/null
export SHELL
[ "$2" = home ] && cd "${HOME:-.}" 2>/dev/null
shift 2
exec "$SHELL" "$@"
"""


def check_entry(state: State, user: User, run: Run) -> None:
    project, deed = state.projects[run.project_id], f'enter run "{run.name}"'
    access.require_owner(state, user, project, run.user_id, Role.ADMIN, deed)
    seats = (attempt.seat for attempt in state.unfinished_of(run))
    if any(seat and seat.listing.backend == LOCAL for seat in seats):
        access.require_admin(state, user, f"{deed}, which runs as the server's user")


def running_attempt(record: RunRecord, job_num: int, replica_num: int | None) -> Attempt:
    """Without `replica_num`, the first replica that runs, and one that serves if may be."""
    run = record.run
    if run.finished_at:
        raise Refused(f'Run "{run.name}" has ended: {run.status}.')
    if run.is_sweep:
        raise Refused(f'Run "{run.name}" is a sweep. Name a member: moorage ps {run.name}')
    named = [
        each
        for each in record.current
        if each.job_num == job_num and replica_num in (None, each.replica_num)
    ]
    if running := [each for each in named if each.started_at and not each.is_finished]:
        return min(running, key=lambda each: (not each.is_serving, each.replica_num))
    which = job_in_words(job_num, replica_num)
    if not named and record.current:
        raise NotFound(f'Run "{run.name}" has no {which}.')
    if named and run.status == "running":
        raise Refused(f'The {which} of run "{run.name}" is not running: {named[-1].status}.')
    raise Refused(f'Run "{run.name}" is not running: {run.status}. See: moorage why {run.name}')


@dataclass(frozen=True, slots=True)
class Visit:
    """Whatever goes wrong on the way to the job is raised as `Refused`."""

    control: Control
    activity: Activity
    user: User
    run: Run
    attempt: Attempt

    @property
    def is_over(self) -> bool:
        attempt = self.control.state.attempts.get(self.attempt.id)
        return attempt is None or attempt.is_finished

    def shell(self, *arguments: str, at_home: bool = False) -> tuple[str, ...]:
        """The command for the run's `shell`, or else the user's, or bash, or sh."""
        wanted = self.run.spec.configuration.shell or ""
        return ("sh", "-c", _SHELL, "sh", wanted, "home" if at_home else "here", *arguments)

    @asynccontextmanager
    async def exec(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        terminal: Terminal | None = None,
    ) -> AsyncIterator[Process]:
        env = env or {}
        if any(
            "\0" in text for text in (*command, *env.values(), terminal.kind if terminal else "")
        ):
            raise Refused("A command and its variables cannot hold a NUL byte.")
        if not all(map(_VARIABLE.fullmatch, env)):
            raise Refused("A variable's name must be made of letters, digits and underscores.")
        await self._reached()
        invocation = Invocation(tuple(command), env, terminal)
        try:
            async with self.control.sessions.exec(self.attempt.id, invocation) as process:
                yield process
        except (ExecRefused, Unreachable) as error:
            raise Refused(self._ending if self.is_over else str(error)) from None

    async def connect(self, port: int) -> socket.socket:
        await self._reached()
        try:
            return await self.control.sessions.connect(self.attempt.id, port)
        except ConnectionRefusedError:
            raise Refused(f'Nothing listens on port {port} in run "{self.run.name}".') from None
        except (OSError, Unreachable) as error:
            raise Refused(self._ending if self.is_over else str(error)) from None

    async def record(self, way: str) -> None:
        """Failing storage keeps nobody out, since what fills the disk may be in there."""
        words = f"Entered by {way}"
        try:
            await self.control.writer.write(events.record, self.run, words, self.user.id)
        except StoreError:
            logger.warning('"%s" entered run "%s" by %s.', self.user.name, self.run.name, way)

    async def stay(self) -> str:
        """Count as connected until the job ends or the server stops, and say which it was."""
        bell = self.control.writer.bell
        with self.control.sessions.held(self.run.id), bell.listen(self.run.id, CLOSING) as changes:
            while not (self.is_over or self.activity.is_closing):
                await changes.wait()
        return self._ending if self.is_over else "The server is stopping."

    async def until_barred(self) -> str:
        """Return, with the reason, once the user may no longer be here."""
        with self.control.writer.bell.listen(access.ACCESS) as changes:
            try:
                while True:
                    check_entry(self.control.state, self.user, self.run)
                    await changes.wait()
            except NotFound:
                return "You are no longer a member of the project."
            except Refused as error:
                return str(error)

    @property
    def _ending(self) -> str:
        return f'The job of run "{self.run.name}" has ended.'

    async def _reached(self) -> None:
        """A server that has just started may not have its connection to the host yet."""
        topics = (self.run.id, reach_topic(self.run.id))
        with self.control.writer.bell.listen(*topics) as changes, suppress(TimeoutError):
            async with asyncio.timeout(_REACH_SECONDS):
                while not (self.is_over or self.control.traffic.launcher_of(self.attempt.id)):
                    await changes.wait()
        if self.is_over:
            raise Refused(self._ending)
        check_entry(self.control.state, self.user, self.run)
