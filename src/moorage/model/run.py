"""One applied configuration, from submission to its last try."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from moorage.model.attempt import Attempt
from moorage.model.job import Job, jobs_of, kinds_of
from moorage.model.refusal import Refusal
from moorage.model.replicas import may_sleep, service_of
from moorage.model.retry import RetryPolicy, retry_policy, wait_before_retry
from moorage.model.run_spec import RunSpec
from moorage.model.serving import Serving
from moorage.spec.task import Task

MEMBER_MARK = "_"
"""Between a sweep's name and a member's number. No other run can have it in its name."""


class RunStatus(StrEnum):
    PENDING = "pending"
    SUBMITTED = "submitted"
    PROVISIONING = "provisioning"
    RUNNING = "running"
    TERMINATING = "terminating"
    TERMINATED = "terminated"
    FAILED = "failed"
    DONE = "done"


class RunReason(StrEnum):
    """Why a run ended, under the names that the API uses."""

    ALL_JOBS_DONE = "all_jobs_done"
    JOB_FAILED = "job_failed"
    RETRY_LIMIT_EXCEEDED = "retry_limit_exceeded"
    STOPPED = "stopped_by_user"
    ABORTED = "aborted_by_user"
    PREEMPTED = "preempted"
    """Only while its jobs stop. It then waits again."""

    @property
    def status(self) -> RunStatus:
        if self is RunReason.ALL_JOBS_DONE:
            return RunStatus.DONE
        return RunStatus.TERMINATED if self.is_users_wish else RunStatus.FAILED

    @property
    def is_users_wish(self) -> bool:
        return self in (RunReason.STOPPED, RunReason.ABORTED)


_BETWEEN_TRIES: dict[str, Any] = {
    "status": RunStatus.PENDING,
    "reason": None,
    "gives_up_at": None,
    "refusals": (),
    "refusals_end_at": None,
    "has_reserved": False,
    "was_preempted": False,
    "cleared_hosts": (),
    "has_cleared_places": False,
}


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    project_id: str
    user_id: str
    name: str
    spec: RunSpec
    submitted_at: datetime
    updated_at: datetime
    status: RunStatus = RunStatus.PENDING
    tries: int = 0
    """How often its jobs, or a later replica, were submitted. Attempts count `try_num` from 0."""
    failures: int = 0
    """Tries in a row that failed and were retried."""
    due_at: datetime | None = None
    """When a pending run goes again, or a service may replace a replica that failed."""
    gives_up_at: datetime | None = None
    """When it stops waiting for room."""
    refusals: tuple[Refusal, ...] = ()
    refusals_end_at: datetime | None = None
    """When those hosts are asked again, if it is still waiting."""
    turned_down: tuple[Refusal, ...] = ()
    """By hosts in a cloud, since a job last started. Unlike `refusals`, these don't expire."""
    fleet_id: str | None = None
    reason: RunReason | None = None
    finished_at: datetime | None = None
    deleted: bool = False
    serving: Serving | None = None
    """Set for a service."""
    has_reserved: bool = False
    """Room has stood idle for it, so it stays first among those of its priority."""
    was_preempted: bool = False
    cleared_hosts: tuple[str, ...] = ()
    """The names of the instances, or a cluster's nodes, that it has cleared and goes first on."""
    has_cleared_places: bool = False
    """It needs those instances gone. It preempts no more, since its backend may yet refuse it."""
    sweep_id: str | None = None
    """Set for a member of a sweep."""
    variables: dict[str, str] = field(default_factory=dict)
    """A member's combination."""
    awaits: dict[str, str] = field(default_factory=dict)
    """Those of its `after` that are not done yet: their names, by their ids."""
    fault: str | None = None
    """Why it can't end done, where no job of its own tells."""
    let_down_by: str | None = None
    """The id of the run, however far up its pipeline, whose ending kept it from starting."""

    @property
    def is_sweep(self) -> bool:
        return self.is_task and self.task.matrix is not None

    @property
    def task(self) -> Task:
        """For code that deals with tasks only."""
        assert isinstance(self.spec.configuration, Task)
        return self.spec.configuration

    @property
    def member_num(self) -> int:
        return int(self.name.rpartition(MEMBER_MARK)[2])

    @property
    def sweep_name(self) -> str:
        return self.name.rpartition(MEMBER_MARK)[0]

    @property
    def is_held(self) -> bool:
        """It is a member whose turn has not come."""
        return bool(self.sweep_id) and self.status is RunStatus.PENDING and self.due_at is None

    @property
    def waits_its_turn(self) -> bool:
        """Nobody chose the moment at which it starts, so a busy fleet is no reason to fail it."""
        return bool(self.sweep_id or self.spec.configuration.after)

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None

    @property
    def priority(self) -> int:
        return self.spec.configuration.priority or 0

    @property
    def is_task(self) -> bool:
        return self.spec.configuration.type == "task"

    @property
    def max_seconds(self) -> int | None:
        """For how long a job of it holds its room at most. A service replaces its jobs."""
        limit = self.spec.configuration.max_duration
        return limit if isinstance(limit, int) and self.serving is None else None

    @property
    def retry(self) -> RetryPolicy | None:
        return retry_policy(self.spec.configuration.retry)

    @property
    def waits_for_room(self) -> bool:
        """Whether it waits even where the fleet has no queue. A run being retried always does."""
        # A request must not be the end of the service that it wakes.
        if self.failures or self.was_preempted or self._may_sleep:
            return True
        return self.retry is not None and "no-capacity" in self.retry.events

    @property
    def _may_sleep(self) -> bool:
        return self.serving is not None and may_sleep(service_of(self.spec))

    @property
    def wake_at(self) -> datetime | None:
        """When time alone will change it."""
        times = [self.due_at]
        if self.status is RunStatus.SUBMITTED:
            times += (self.gives_up_at, self.refusals_end_at)
        if self.serving and self.reason is None:
            times += (self.refusals_end_at, self.serving.room_deadline)
        return min(filter(None, times), default=None)

    @property
    def service(self) -> Serving:
        """For code that deals with services only."""
        assert self.serving is not None
        return self.serving

    def with_serving(self, **changes: Any) -> Self:
        return replace(self, serving=replace(self.service, **changes))

    @property
    def places_singly(self) -> bool:
        return self.serving is not None and self.serving.has_begun

    @property
    def specs(self) -> dict[int, RunSpec]:
        """By deployment, each that a job may be running."""
        if self.serving is None:
            return {0: self.spec}
        earlier = {each.num: each.spec for each in self.serving.earlier}
        return earlier | {self.serving.deployment_num: self.spec}

    def spec_of(self, attempt: Attempt) -> RunSpec:
        """Exact while the attempt is unfinished. Deployments are not kept for longer."""
        return self.specs.get(attempt.deployment_num, self.spec)

    def job_of(self, attempt: Attempt) -> Job:
        if self.serving is None:
            return jobs_of(self.spec)[attempt.job_num]
        kinds = kinds_of(self.spec_of(attempt))
        job = next((each for each in kinds if each.group == attempt.group), kinds[0])
        return replace(job, replica_num=attempt.replica_num, group=attempt.group)

    def scheduled(self, now: datetime) -> Self:
        """Await its next start: the next time on its schedule, or else right now."""
        schedule = self.spec.configuration.schedule
        return self._pending(schedule.next_after(now) if schedule else now, 0, turned_down=())

    def submitted(self, now: datetime) -> Self:
        """Begin a try. The retry window opens now, or opened with the failure being retried."""
        gives_up_at = self.gives_up_at
        if self._may_sleep or self.was_preempted:
            gives_up_at = None
        elif gives_up_at is None and self.retry and self.waits_for_room:
            waited = wait_before_retry(self.failures) if self.failures else timedelta()
            gives_up_at = now + self.retry.duration - waited
        return replace(
            self,
            status=RunStatus.SUBMITTED,
            tries=self.tries + 1,
            fleet_id=None,
            due_at=None,
            gives_up_at=gives_up_at,
        )

    def placed(self, fleet_id: str) -> Self:
        status = self.status if self.status is RunStatus.RUNNING else RunStatus.PROVISIONING
        return replace(self, status=status, fleet_id=fleet_id, has_reserved=False, cleared_hosts=())

    def refused(self, refusal: Refusal, now: datetime) -> Self:
        """No command ran, so it goes again at once, without that host and whatever its `retry`."""
        return self._pending(
            now,
            self.failures,
            gives_up_at=self.gives_up_at,
            was_preempted=self.was_preempted,
            has_cleared_places=self.has_cleared_places,
            refusals=(*self.refusals, refusal),
            refusals_end_at=now + wait_before_retry(self.tries),
        )

    def without_refusals(self) -> Self:
        return replace(self, refusals=(), refusals_end_at=None)

    def stopping(self, reason: RunReason) -> Self:
        """The first reason stands, except that the user has the last word."""
        overrides = reason.is_users_wish and self.reason is not RunReason.ABORTED
        if self.reason and not overrides:
            return self
        return replace(self, status=RunStatus.TERMINATING, reason=reason, due_at=None)

    def after_try(self, reason: RunReason, retry_event: str | None, now: datetime) -> Self:
        """All its jobs are gone: retry, await the next scheduled time, or finish."""
        if reason is RunReason.PREEMPTED:
            return self._pending(now, self.failures, was_preempted=True)
        if reason is RunReason.JOB_FAILED and self.retry and retry_event in self.retry.events:
            failures = self.failures + 1
            wait = wait_before_retry(failures)
            if wait <= self.retry.duration:
                return self._pending(now + wait, failures)
            reason = RunReason.RETRY_LIMIT_EXCEEDED
        if self.spec.configuration.schedule and not reason.is_users_wish:
            return self.scheduled(now)
        return replace(self, status=reason.status, reason=reason, due_at=None, finished_at=now)

    def _pending(self, due_at: datetime, failures: int, **changes: Any) -> Self:
        changes = _BETWEEN_TRIES | changes
        return replace(self, due_at=due_at, failures=failures, **changes)
