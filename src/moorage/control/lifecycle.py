"""How a run and its attempts move from one status to the next, together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from moorage.control import instances, pods, services
from moorage.control.events import record
from moorage.control.progress import move, record_outcome, save, stop_jobs, submit_jobs
from moorage.control.transaction import Transaction
from moorage.control.usage import settle_usage
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Health, Seat, first_failure
from moorage.model.fitness import cluster_address
from moorage.model.fleet import Allocation, Instance
from moorage.model.gang import has_finished_its_work, is_behind_gate
from moorage.model.job import jobs_of, kinds_of
from moorage.model.rental import EndReason
from moorage.model.run import Run, RunReason, RunStatus
from moorage.placement.explain import Explanation
from moorage.placement.outcomes import Placed

_REFUSALS_KEPT = 5


def begin_try(tx: Transaction, run: Run) -> Run:
    """Put all of the run's jobs in the queue."""
    if run.serving:
        return services.settle(tx, run)
    submit_jobs(tx, run, jobs_of(run.spec))
    return save(tx, run.submitted(tx.clock.now()))


def seat(tx: Transaction, ticket_id: str, placed: Placed, rented: dict[str, Instance]) -> None:
    """Book every job's blocks. The effects that start the jobs follow from these rows.

    `rented` has the rows of the instances that this cycle launches, by their stand-in ids.
    """
    replica = tx.state.attempts.get(ticket_id)
    run = tx.state.runs[replica.run_id if replica else ticket_id]
    attempts = [replica] if replica else tx.state.unfinished_of(run)
    if any(placed.gpus):
        settle_usage(tx, placed.fleet.id, run.user_id)
    if placed.order:
        pods.seat_in_cluster(tx, attempts, placed.fleet, placed.order)
    else:
        for planned in placed.launches:
            rented[planned.id] = instances.rent(tx, planned, run.spec.configuration)
        _seat_on_hosts(tx, run, attempts, placed, rented)
    save(tx, run.placed(placed.fleet.id))


def _seat_on_hosts(
    tx: Transaction,
    run: Run,
    attempts: Sequence[Attempt],
    placed: Placed,
    rented: Mapping[str, Instance],
) -> None:
    fleet = placed.fleet
    has_image = {job.group: job.configuration.has_image for job in kinds_of(run.spec)}
    for attempt, pick in zip(attempts, placed.picks, strict=True):
        instance, shape = rented.get(pick.instance.id, pick.instance), pick.instance.shape
        assert shape is not None
        given = Seat(
            instance_id=instance.id,
            instance_name=instance.name,
            hostname=instance.hostname,
            listing=instance.listing,
            share=shape.share(pick.blocks),
            in_container=has_image[attempt.group] or not fleet.runs_processes,
            internal_ip=None if fleet.built_in else cluster_address(instance, fleet),
            taken_at=tx.clock.now(),
            disks=_disks_of(tx, run, attempt),
        )
        tx.replace(attempt, attempt.placed(given, pick.port))
        for block in pick.blocks:
            tx.add(Allocation(instance.id, block, attempt.id))
        record(tx, attempt, f"Placed on {instance.name}")


def _disks_of(tx: Transaction, run: Run, attempt: Attempt) -> tuple[str, ...]:
    if not run.spec.configuration.volumes:
        return ()
    mounted = tx.state.volumes_of(run.project_id, run.job_of(attempt))
    return tuple(dict.fromkeys(volume.name for _, volume in mounted if volume.disk))


def turn_away(tx: Transaction, run: Run, reason: RunReason, explanation: Explanation) -> None:
    """End a try that never found room."""
    for attempt in tx.state.attempts_of(run):
        ended = attempt.ended(AttemptReason.NO_CAPACITY, tx.clock.now(), explanation.as_text())
        move(tx, attempt, ended)
    _settle(tx, run.stopping(reason))


def stop(tx: Transaction, run: Run, *, abort: bool) -> None:
    run_reason = RunReason.ABORTED if abort else RunReason.STOPPED
    reason = AttemptReason.ABORTED if abort else AttemptReason.STOPPED
    for member in tx.state.ties.members(run.id):
        stop(tx, member, abort=abort)
    stop_jobs(tx, tx.state.attempts_of(run), reason)
    _settle(tx, run.stopping(run_reason))


def call_off(tx: Transaction, run: Run) -> Run:
    """Fail a run that has not begun."""
    return _settle(tx, run.stopping(RunReason.JOB_FAILED))


def preempt(tx: Transaction, run: Run, *, by: Run) -> None:
    cause = f'Run "{by.name}", of priority {by.priority}, needs its room.'
    record(tx, run, f"Preempted: {cause}")
    stop_jobs(tx, tx.state.attempts_of(run), AttemptReason.PREEMPTED, cause)
    _settle(tx, run.stopping(RunReason.PREEMPTED))


def stop_attempt(tx: Transaction, attempt_id: str, reason: AttemptReason, message: str) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.stopped(reason, tx.clock.now(), message))


def attempt_pulling(tx: Transaction, attempt_id: str) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.pulling())


def attempt_waiting(tx: Transaction, attempt_id: str, message: str) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.waiting(message))


def attempt_ready(tx: Transaction, attempt_id: str, address: str | None) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.ready(address))


def attempt_started(
    tx: Transaction, attempt_id: str, at: datetime, working_dir: str, port: int | None
) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.started(at, working_dir, port))


def attempt_probed(tx: Transaction, attempt_id: str, health: Health, fault: str | None) -> None:
    attempt = tx.state.attempts.get(attempt_id)
    if attempt and attempt.reason is None and attempt.health is not health:
        record(tx, attempt, "Takes requests" if fault is None else f"Takes no requests: {fault}")
        _report(tx, attempt, replace(attempt, health=health))


def attempt_ended(
    tx: Transaction,
    attempt_id: str,
    reason: AttemptReason,
    at: datetime,
    message: str | None = None,
    exit_status: int | None = None,
) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        if reason is AttemptReason.DONE and attempt.group is not None:
            # A replica's work is never done.
            reason = AttemptReason.EXITED_WITH_ERROR
        _report(tx, attempt, attempt.ended(reason, at, message, exit_status))


def attempt_refused(tx: Transaction, attempt_id: str, at: datetime, message: str) -> None:
    """The host could not start the command. Others may, if the rest of the run has not begun."""
    if attempt := _unfinished(tx, attempt_id):
        gang = tx.state.gang_of(attempt)
        is_harmless = len(gang) == 1 or is_behind_gate(gang)
        reason = AttemptReason.NO_CAPACITY if is_harmless else AttemptReason.CONTAINER_ERROR
        if attempt.started_at:
            # A node that restarts may refuse what it was running. Only `retry` may run that again.
            reason = AttemptReason.INTERRUPTED
        attempt_ended(tx, attempt_id, reason, at, message)


def attempt_lost(tx: Transaction, attempt_id: str, reason: AttemptReason, message: str) -> None:
    """Nobody can say what became of it. Only the gate can prove that its command never ran."""
    if attempt := _unfinished(tx, attempt_id):
        if is_behind_gate(tx.state.gang_of(attempt)):
            reason = AttemptReason.NO_CAPACITY
        attempt_ended(tx, attempt_id, reason, tx.clock.now(), message)


def host_lost(tx: Transaction, instance_id: str, message: str) -> None:
    """Its blocks are not offered again until a connection has ended what may still run there."""
    if lost := [attempt.id for attempt in tx.state.attempts_on(instance_id)]:
        instance = tx.state.instances[instance_id]
        tx.replace(instance, replace(instance, lost_attempts=(*instance.lost_attempts, *lost)))
    for attempt_id in lost:
        attempt_lost(tx, attempt_id, AttemptReason.UNREACHABLE, message)
    if rented := tx.state.rentals.get(instance_id):
        instances.retire(tx, rented, EndReason.UNREACHABLE)


def _unfinished(tx: Transaction, attempt_id: str) -> Attempt | None:
    attempt = tx.state.attempts.get(attempt_id)
    return attempt if attempt and not attempt.is_finished else None


def _report(tx: Transaction, before: Attempt, after: Attempt) -> None:
    """Facts are repeated after a reconnection, and a repeat changes nothing."""
    if after != before:
        move(tx, before, after)
        run = _noting_refusal(tx.state.runs[after.run_id], before, after)
        if run.serving and run.reason is None and after.reason and not before.reason:
            run = services.after_failure(tx, run, after)
        _settle(tx, run)


def _noting_refusal(run: Run, before: Attempt, after: Attempt) -> Run:
    seat = after.seat
    if after.started_at and not before.started_at:
        return replace(run, turned_down=())
    if (
        after.was_refused
        and not before.reason
        and seat
        and seat.listing.zone
        and not seat.refusing_place
    ):
        return replace(run, turned_down=(*run.turned_down[-_REFUSALS_KEPT:], after.refusal))
    return run


def _settle(tx: Transaction, run: Run) -> Run:
    """Draw the run's status from its attempts, and end those that have lost their purpose."""
    if run.serving:
        return services.settle(tx, run)
    if run.is_sweep:
        # It ends when it learns that its last member has.
        return save(tx, run)
    attempts = tx.state.attempts_of(run)
    culprit = first_failure(attempts)
    if culprit or (attempts and has_finished_its_work(attempts, run)):
        run = run.stopping(RunReason.JOB_FAILED if culprit else RunReason.ALL_JOBS_DONE)
        cause = f"Job {culprit.job_num} failed." if culprit else "Job 0 is done."
        stop_jobs(tx, attempts, AttemptReason.FOLLOWED_OTHERS, cause)
        attempts = tx.state.attempts_of(run)

    if all(attempt.is_finished for attempt in attempts):
        run = _after_try(run, culprit, tx.clock.now())
        record_outcome(tx, run)
    elif run.reason is None and any(a.status is AttemptStatus.RUNNING for a in attempts):
        run = replace(run, status=RunStatus.RUNNING)
    return save(tx, run)


def _after_try(run: Run, culprit: Attempt | None, now: datetime) -> Run:
    if culprit and culprit.was_refused and run.reason is RunReason.JOB_FAILED:
        return run.refused(culprit.refusal, now)
    retry_event = culprit.reason.retry_event if culprit and culprit.reason else None
    return run.after_try(run.reason or RunReason.ALL_JOBS_DONE, retry_event, now)
