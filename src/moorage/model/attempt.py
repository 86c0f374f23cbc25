"""One try at one job."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Self

from moorage.model.cluster import Demand, cluster_name
from moorage.model.fleet import Listing
from moorage.model.refusal import Refusal
from moorage.model.shape import Share


class AttemptStatus(StrEnum):
    SUBMITTED = "submitted"
    PROVISIONING = "provisioning"
    PULLING = "pulling"
    RUNNING = "running"
    TERMINATING = "terminating"
    TERMINATED = "terminated"
    ABORTED = "aborted"
    FAILED = "failed"
    DONE = "done"


class AttemptReason(StrEnum):
    """Why an attempt ended, mostly under the names that the API uses."""

    DONE = "done_by_runner"
    ABORTED = "aborted_by_user"
    STOPPED = "terminated_by_user"
    FOLLOWED_OTHERS = "terminated_by_server"
    SCALED_DOWN = "scaled_down"
    PREEMPTED = "preempted"
    MAX_DURATION = "max_duration_exceeded"
    INACTIVE = "inactivity_duration_exceeded"
    IDLE_GPU = "terminated_due_to_utilization_policy"
    NO_CAPACITY = "failed_to_start_due_to_no_capacity"
    EXITED_WITH_ERROR = "container_exited_with_error"
    OUT_OF_MEMORY = "out_of_memory"
    CONTAINER_ERROR = "creating_container_error"
    EXECUTOR_ERROR = "executor_error"
    INTERRUPTED = "interrupted_by_no_capacity"
    VOLUME_ERROR = "volume_error"
    UNREACHABLE = "instance_unreachable"

    @property
    def status(self) -> AttemptStatus:
        return _FINAL_STATUS.get(self, AttemptStatus.FAILED)

    @property
    def fails_run(self) -> bool:
        broke_a_limit = self in (AttemptReason.MAX_DURATION, AttemptReason.IDLE_GPU)
        return broke_a_limit or self.status is AttemptStatus.FAILED

    @property
    def retry_event(self) -> str | None:
        """The entry of `retry.on_events` that covers this."""
        if self.status is not AttemptStatus.FAILED:
            return None
        if self is AttemptReason.INTERRUPTED:
            return "interruption"
        return "no-capacity" if self is AttemptReason.NO_CAPACITY else "error"


_FINAL_STATUS = {
    AttemptReason.DONE: AttemptStatus.DONE,
    AttemptReason.ABORTED: AttemptStatus.ABORTED,
    AttemptReason.STOPPED: AttemptStatus.TERMINATED,
    AttemptReason.FOLLOWED_OTHERS: AttemptStatus.TERMINATED,
    AttemptReason.SCALED_DOWN: AttemptStatus.TERMINATED,
    AttemptReason.PREEMPTED: AttemptStatus.TERMINATED,
    AttemptReason.MAX_DURATION: AttemptStatus.TERMINATED,
    AttemptReason.INACTIVE: AttemptStatus.TERMINATED,
    AttemptReason.IDLE_GPU: AttemptStatus.TERMINATED,
}


class Health(StrEnum):
    """What a replica's probes say."""

    STARTING = "starting"
    PASSING = "passing"
    FAILING = "failing"


@dataclass(frozen=True, slots=True)
class Seat:
    """Where an attempt was placed. It stays as a record after the blocks are freed."""

    instance_id: str
    instance_name: str
    hostname: str
    listing: Listing
    share: Share
    in_container: bool
    internal_ip: str | None
    taken_at: datetime
    disks: tuple[str, ...] = ()
    """The names of the volumes that it has to itself."""
    refusing_place: str | None = None
    """Set if the cloud would not launch its instance."""
    demand: Demand | None = None
    """What was asked of a cluster. Until that has chosen a node, the share has no GPUs."""
    seemed_to_fit: bool = True
    """Whether the cluster looked to us as if it had room."""
    likely_node: str | None = None
    """Where a fleet's queue counts it until the cluster has chosen."""

    @property
    def is_bound(self) -> bool:
        return self.demand is None or bool(self.listing.instance_type)

    @property
    def price_microdollars(self) -> int:
        """For one hour of its blocks."""
        return self.listing.price_microdollars * self.share.blocks // self.share.total_blocks

    @property
    def gpu_count(self) -> int:
        return self.demand.least.gpus if self.demand else len(self.share.gpus)

    @property
    def location(self) -> str:
        """As users know it."""
        if self.demand is None:
            return self.instance_name
        return self.listing.instance_type or cluster_name(self.listing.region)


@dataclass(frozen=True, slots=True)
class Attempt:
    id: str
    run_id: str
    replica_num: int
    job_num: int
    try_num: int
    """Attempts of a run that share it are placed together."""
    submitted_at: datetime
    status: AttemptStatus = AttemptStatus.SUBMITTED
    seat: Seat | None = None
    is_ready: bool = False
    """It is prepared, and its command waits for the run's other jobs."""
    started_at: datetime | None = None
    working_dir: str | None = None
    finished_at: datetime | None = None
    reason: AttemptReason | None = None
    message: str | None = None
    exit_status: int | None = None
    group: str | None = None
    """This and the rest are for a service's replicas."""
    deployment_num: int = 0
    port: int | None = None
    """The one that it holds on its host's own network."""
    health: Health = Health.STARTING

    @property
    def is_serving(self) -> bool:
        return self.health is Health.PASSING and self.status is AttemptStatus.RUNNING

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None

    @property
    def was_refused(self) -> bool:
        """It was given a host, which turned out to have no room for it after all."""
        return self.seat is not None and self.reason is AttemptReason.NO_CAPACITY

    @property
    def refusal(self) -> Refusal:
        assert self.seat is not None
        seat = self.seat
        place = cluster_name(seat.listing.region) if seat.demand else seat.instance_name
        return Refusal(seat.refusing_place or place, self.message or "", not seat.seemed_to_fit)

    def placed(self, seat: Seat, port: int | None = None) -> Self:
        return replace(self, status=AttemptStatus.PROVISIONING, seat=seat, port=port)

    def pulling(self) -> Self:
        is_news = self.status is AttemptStatus.PROVISIONING and not self.is_ready
        return replace(self, status=AttemptStatus.PULLING) if is_news else self

    def waiting(self, message: str) -> Self:
        return self if self.reason or self.started_at else replace(self, message=message)

    def ready(self, address: str | None) -> Self:
        if self.reason or self.is_ready or self.seat is None:
            return self
        seat = replace(self.seat, internal_ip=address) if address else self.seat
        return replace(
            self, status=AttemptStatus.PROVISIONING, is_ready=True, seat=seat, message=None
        )

    def started(self, at: datetime, working_dir: str, port: int | None) -> Self:
        if self.started_at is not None or self.is_finished:
            return self
        status = self.status if self.reason else AttemptStatus.RUNNING
        message = self.message if self.reason else None
        return replace(
            self, status=status, started_at=at, working_dir=working_dir, message=message, port=port
        )

    def stopped(self, reason: AttemptReason, now: datetime, message: str | None = None) -> Self:
        """Ask it to end. The first reason stands, except that an abort overtakes a stop."""
        if self.is_finished or (self.reason and reason is not AttemptReason.ABORTED):
            return self
        if self.seat is None:
            return self.ended(reason, now, message)
        return replace(self, status=AttemptStatus.TERMINATING, reason=reason, message=message)

    def ended(
        self,
        reason: AttemptReason,
        at: datetime,
        message: str | None = None,
        exit_status: int | None = None,
    ) -> Self:
        """Record that it is gone. If we had asked for that, our reason is the reason."""
        if self.is_finished:
            return self
        if self.reason:
            reason, message = self.reason, self.message
        return replace(
            self,
            status=reason.status,
            reason=reason,
            finished_at=at,
            message=message,
            exit_status=exit_status,
        )


def latest_of_each_job(attempts: Iterable[Attempt]) -> list[Attempt]:
    """By replica, then job."""
    in_order = sorted(attempts, key=lambda each: (each.replica_num, each.job_num, each.try_num))
    return list({(each.replica_num, each.job_num): each for each in in_order}.values())


def last_failure(attempts: Iterable[Attempt]) -> Attempt | None:
    return max(_failures(attempts), key=lambda a: (not a.is_finished, _time_of(a)), default=None)


def first_failure(attempts: Iterable[Attempt]) -> Attempt | None:
    """The attempt that made its run fail, if one did."""
    return min(_failures(attempts), key=_time_of, default=None)


def _failures(attempts: Iterable[Attempt]) -> Iterable[Attempt]:
    return (attempt for attempt in attempts if attempt.reason and attempt.reason.fails_run)


def _time_of(attempt: Attempt) -> datetime:
    return attempt.finished_at or attempt.submitted_at
