"""Sees one allocation through: explains its wait, cancels it when due, and judges its members."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress

from moorage.agent.slurm.protocol import Dossier, Member, Verdict
from moorage.backends.executor import Ending
from moorage.backends.slurm import verdicts, words
from moorage.backends.slurm.listings import FINAL_STATES, Job, history_command, read_history
from moorage.backends.slurm.login import CommandFailed, LoginNode
from moorage.backends.slurm.queue import Queue

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10
_MISSES_TO_BELIEVE = 3
_PAUSE_AFTER_MISS_SECONDS = 2
# Longer than the agent lets `sbatch` take.
_SUBMISSION_SECONDS = 90
# How long a job gets to leave by itself, once nothing of ours is meant to run in it.
_OVERDUE_SECONDS = 5


class Steward:
    """All that must last is in the shared folder, so another can take over at any point."""

    def __init__(self, allocation_id: str, login: LoginNode, queue: Queue, user: str) -> None:
        self._id = allocation_id
        self._login = login
        self._queue = queue
        self._user = user
        self._clock = asyncio.get_running_loop().time
        self._nudged = asyncio.Event()
        self._answer: asyncio.Future[Mapping[str, Job]] | None = None
        self._changed_at = self._clock()
        self._done_at: float | None = None
        self._cancelled_at: float | None = None
        self._misses = 0
        self._job: Job | None = None
        self._estimate: int | None = None
        self._waiting: str | None = None

    def nudge(self) -> None:
        """A member has come, ended or been told to stop."""
        self._changed_at = self._clock()
        self._nudged.set()
        if self._answer:
            self._answer.cancel()

    async def run(self) -> None:
        while True:
            self._nudged.clear()
            dossier: Dossier | None = await self._login.call("inspect", allocation_id=self._id)
            if dossier and (members := _unconcluded(dossier)):
                await self._step(dossier, members)
            elif not self._nudged.is_set():
                return

    async def _step(self, dossier: Dossier, members: list[Member]) -> None:
        done = list(filter(verdicts.is_done, members))
        if dossier["submitted_at"] is None:
            await self._conclude(done, dossier, None)
            if not done:
                await self._await_submission(dossier, members[0]["attempt_id"])
        elif refusal := verdicts.refusal(dossier):
            await self._conclude(done, dossier, None)
            await self._pronounce({member["attempt_id"]: refusal for member in members})
        else:
            inspected_at = self._clock()
            jobs = await self._look(self._pause_seconds(dossier, done))
            if jobs is None:
                return
            dossier["now"] += self._clock() - inspected_at
            job = jobs.get(dossier["request"]["name"]) or await self._search(dossier)
            if job and job.state in (*FINAL_STATES, ""):
                await self._close(job)
            elif job:
                self._misses = 0
                await self._tend(job, dossier, members, done)
                self._job = job

    async def _await_submission(self, dossier: Dossier, attempt_id: str) -> None:
        """A gang waits for its other members, and a replica for the nodes of its fellows."""
        if not dossier["request"]["fixed_port"]:
            await self._nudged.wait()
            return
        if not self._waiting:
            self._waiting = "It goes to Slurm once the replica before it has a node for its port."
            await self._login.call("explain", attempt_ids=[attempt_id], waiting=self._waiting)
        with suppress(TimeoutError):
            quiet_seconds = self._clock() - self._changed_at
            async with asyncio.timeout(min(0.1 + quiet_seconds / 10, _LONGEST_PAUSE_SECONDS)):
                await self._nudged.wait()
        await self._login.call("resume", attempt_id=attempt_id)

    def _pause_seconds(self, dossier: Dossier, done: list[Member]) -> float:
        if self._misses:
            return _PAUSE_AFTER_MISS_SECONDS
        quiet_seconds = self._clock() - self._changed_at
        pause = min(quiet_seconds / 2, _LONGEST_PAUSE_SECONDS)
        if done or self._cancelled_at:
            return pause
        if self._job and self._job.state == "RUNNING":
            return _LONGEST_PAUSE_SECONDS  # Only a failed node would not tell us itself.
        pause = max(pause, _FIRST_PAUSE_SECONDS)
        left = _patience_left(dossier)
        return pause if left is None or left <= 0 else min(pause, left)

    async def _look(self, within_seconds: float) -> Mapping[str, Job] | None:
        """None if a nudge came first."""
        if self._nudged.is_set():
            return None
        self._answer = answer = self._queue.look(within_seconds)
        try:
            await asyncio.wait([answer])
            return None if answer.cancelled() else answer.result()
        finally:
            answer.cancel()

    async def _search(self, dossier: Dossier) -> Job | None:
        """What became of a job that `squeue` lacks. None while that may yet be a fluke."""
        self._misses += 1
        is_arriving = dossier["now"] - (dossier["submitted_at"] or 0) < _SUBMISSION_SECONDS
        if self._misses < _MISSES_TO_BELIEVE or (is_arriving and not dossier["job_id"]):
            return None
        if dossier["job_id"]:
            with suppress(CommandFailed):  # Many sites keep no accounts.
                history = await self._login.run(*history_command(dossier["job_id"]))
                job = read_history(history, dossier["request"]["name"])
                if job and job.state in FINAL_STATES:
                    return job
            with suppress(CommandFailed):  # It fails for a job that the controller has forgotten.
                shown = await self._login.run("scontrol", "show", "job", dossier["job_id"])
                if dossier["request"]["name"] in shown:
                    self._misses = 0
                    return None
        # We are about to say that it is gone, so make sure.
        return verdicts.job_from_log(dossier) if await self._cancel(dossier) else None

    async def _tend(
        self, job: Job, dossier: Dossier, members: list[Member], done: list[Member]
    ) -> None:
        if job.state == "COMPLETING":  # Slurm is about to say why.
            return
        if len(done) < len(members):
            # The last members wait for the job to go. These may be why the others are stopped.
            await self._conclude(done, dossier, job)
        if self._is_overdue(dossier, members):
            await self._cancel(dossier)
        elif job.state == "PENDING":
            await self._tend_pending(job, dossier, members)

    def _is_overdue(self, dossier: Dossier, members: list[Member]) -> bool:
        if not all(map(verdicts.is_done, members)):
            late = dossier["now"] - _OVERDUE_SECONDS
            alive = (member for member in members if not verdicts.is_done(member))
            return all(each["kill_at"] is not None and each["kill_at"] < late for each in alive)
        self._done_at = self._done_at or self._clock()
        has_begun = any(member["facts"] for member in members)
        return not has_begun or self._clock() - self._done_at > _OVERDUE_SECONDS

    async def _tend_pending(self, job: Job, dossier: Dossier, members: list[Member]) -> None:
        cause, left = words.explain(job.reason), _patience_left(dossier)
        # With several partitions, one look may show the reason of just one of them.
        if words.is_hopeless(job.reason) and self._job and self._job.reason == job.reason:
            if dossier["avoided_nodes"] and job.reason in words.TOO_FEW_NODES:
                await self._withdraw(dossier, Ending.NO_ROOM, verdicts.port_is_taken(dossier))
            else:
                message = f"Slurm can't start the job: {cause}."
                await self._withdraw(dossier, Ending.SETUP_FAILED, message)
        elif left is not None and left <= 0 and not words.is_hopeless(job.reason):
            seconds = dossier["request"]["patience_seconds"]
            message = f"Slurm did not start the job within {seconds}s: {cause}."
            await self._withdraw(dossier, Ending.NO_ROOM, message)
        elif job.reason != "None":
            self._estimate = words.steady_estimate(self._estimate, job.starts_at, dossier["now"])
            waiting = words.waiting_message(job.id, job.reason, self._estimate)
            if waiting != self._waiting:
                self._waiting, attempt_ids = waiting, [each["attempt_id"] for each in members]
                await self._login.call("explain", attempt_ids=attempt_ids, waiting=waiting)

    async def _withdraw(self, dossier: Dossier, ending: Ending, message: str) -> None:
        await self._login.call(
            "note_withdrawal", allocation_id=self._id, withdrawal=(ending, message)
        )
        await self._cancel(dossier, "--state=PENDING")  # If it has just started, all the better.

    async def _cancel(self, dossier: Dossier, *conditions: str) -> bool:
        ours = (f"--user={self._user}", f"--name={dossier['request']['name']}")
        try:
            await self._login.run("scancel", *ours, *conditions)
        except CommandFailed as error:
            logger.warning("scancel failed, and will be tried again: %s", error)
            return False
        if not self._cancelled_at:
            self._cancelled_at = self._changed_at = self._clock()
        return True

    async def _close(self, job: Job) -> None:
        # Its nodes may have reported more before it ended.
        dossier: Dossier | None = await self._login.call("inspect", allocation_id=self._id)
        if dossier:
            await self._conclude(_unconcluded(dossier), dossier, job)

    async def _conclude(self, members: Iterable[Member], dossier: Dossier, job: Job | None) -> None:
        await self._pronounce({m["attempt_id"]: verdicts.judge(m, dossier, job) for m in members})

    async def _pronounce(self, by_attempt: Mapping[str, Verdict]) -> None:
        """An attempt keeps its first verdict."""
        if by_attempt:
            await self._login.call("conclude", verdicts=by_attempt)


def _unconcluded(dossier: Dossier) -> list[Member]:
    return [member for member in dossier["members"] if not member["is_concluded"]]


def _patience_left(dossier: Dossier) -> float | None:
    seconds, since = dossier["request"]["patience_seconds"], dossier["submitted_at"]
    return None if seconds is None or since is None else since + seconds - dossier["now"]
