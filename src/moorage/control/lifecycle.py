"""How a run and its attempts move from one status to the next, together."""

from dataclasses import replace
from datetime import datetime

from moorage.control import instances, pods
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat, first_failure
from moorage.model.cluster import cluster_name
from moorage.model.fitness import cluster_address
from moorage.model.fleet import Allocation
from moorage.model.gang import has_finished_its_work, is_behind_gate
from moorage.model.job import jobs_of
from moorage.model.run import Refusal, Run, RunReason, RunStatus
from moorage.model.units import moment
from moorage.placement.explain import Explanation
from moorage.placement.outcomes import Placed

_UNDER_WAY = {
    AttemptStatus.PULLING: "Pulling the image",
    AttemptStatus.PROVISIONING: "Ready",
    AttemptStatus.RUNNING: "Started",
    AttemptStatus.TERMINATING: "Stopping",
}


def begin_try(tx: Transaction, run: Run) -> Run:
    """Put all of the run's jobs in the queue."""
    now = tx.clock.now()
    for job in jobs_of(run.spec):
        tx.add(Attempt(tx.clock.new_id(), run.id, 0, job.job_num, run.tries, submitted_at=now))
    return _save(tx, run, run.submitted(now))


def seat(tx: Transaction, run: Run, placed: Placed) -> None:
    """Book every job's blocks. The effects that start the jobs follow from these rows."""
    if placed.order:
        pods.seat_in_cluster(tx, run, placed.fleet, placed.order)
    else:
        _seat_on_hosts(tx, run, placed)
    _save(tx, run, run.placed(placed.fleet.id))


def _seat_on_hosts(tx: Transaction, run: Run, placed: Placed) -> None:
    configuration, fleet = run.spec.configuration, placed.fleet
    in_container = configuration.has_image or not fleet.runs_processes
    for attempt, pick in zip(tx.state.attempts_of(run), placed.picks, strict=True):
        instance, shape = pick.instance, pick.instance.shape
        assert shape is not None
        given = Seat(
            instance_id=instance.id,
            instance_name=instance.name,
            hostname=instance.hostname,
            listing=instance.listing,
            share=shape.share(pick.blocks),
            in_container=in_container,
            internal_ip=None if fleet.built_in else cluster_address(instance, fleet),
        )
        tx.replace(attempt, attempt.placed(given))
        for block in pick.blocks:
            tx.add(Allocation(instance.id, block, attempt.id))
        record(tx, attempt, f"Placed on {instance.name}")


def turn_away(tx: Transaction, run: Run, reason: RunReason, explanation: Explanation) -> None:
    """End a try that never found room."""
    for attempt in tx.state.attempts_of(run):
        ended = attempt.ended(AttemptReason.NO_CAPACITY, tx.clock.now(), explanation.as_text())
        _move(tx, attempt, ended)
    _settle(tx, run, run.stopping(reason))


def stop(tx: Transaction, run: Run, *, abort: bool) -> None:
    run_reason = RunReason.ABORTED if abort else RunReason.STOPPED
    reason = AttemptReason.ABORTED if abort else AttemptReason.STOPPED
    for attempt in tx.state.attempts_of(run):
        _move(tx, attempt, attempt.stopped(reason, tx.clock.now()))
    _settle(tx, run, run.stopping(run_reason))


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


def attempt_started(tx: Transaction, attempt_id: str, at: datetime, working_dir: str) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.started(at, working_dir))


def attempt_ended(
    tx: Transaction,
    attempt_id: str,
    reason: AttemptReason,
    at: datetime,
    message: str | None = None,
    exit_status: int | None = None,
) -> None:
    if attempt := tx.state.attempts.get(attempt_id):
        _report(tx, attempt, attempt.ended(reason, at, message, exit_status))


def attempt_refused(tx: Transaction, attempt_id: str, at: datetime, message: str) -> None:
    """The host could not start the command. Others may, if the rest of the run has not begun."""
    if attempt := _unfinished(tx, attempt_id):
        gang = tx.state.attempts_of(tx.state.runs[attempt.run_id])
        is_harmless = len(gang) == 1 or is_behind_gate(gang)
        reason = AttemptReason.NO_CAPACITY if is_harmless else AttemptReason.CONTAINER_ERROR
        attempt_ended(tx, attempt_id, reason, at, message)


def attempt_lost(tx: Transaction, attempt_id: str, reason: AttemptReason, message: str) -> None:
    """Nobody can say what became of it. Only the gate can prove that its command never ran."""
    if attempt := _unfinished(tx, attempt_id):
        if is_behind_gate(tx.state.attempts_of(tx.state.runs[attempt.run_id])):
            reason = AttemptReason.NO_CAPACITY
        attempt_ended(tx, attempt_id, reason, tx.clock.now(), message)


def host_lost(tx: Transaction, instance_id: str, message: str) -> None:
    """Its blocks are not offered again until a connection has ended what may still run there."""
    if lost := [attempt.id for attempt in tx.state.attempts_on(instance_id)]:
        instance = tx.state.instances[instance_id]
        tx.replace(instance, replace(instance, lost_attempts=(*instance.lost_attempts, *lost)))
    for attempt_id in lost:
        attempt_lost(tx, attempt_id, AttemptReason.UNREACHABLE, message)


def _unfinished(tx: Transaction, attempt_id: str) -> Attempt | None:
    attempt = tx.state.attempts.get(attempt_id)
    return attempt if attempt and not attempt.is_finished else None


def _report(tx: Transaction, before: Attempt, after: Attempt) -> None:
    """Facts are repeated after a reconnection, and a repeat changes nothing."""
    if after != before:
        _move(tx, before, after)
        run = tx.state.runs[after.run_id]
        _settle(tx, run, run)


def _move(tx: Transaction, before: Attempt, after: Attempt) -> None:
    tx.replace(before, after)
    if (after.status, after.is_ready) == (before.status, before.is_ready):
        return
    record(tx, after, _describe(after))
    if after.is_finished and after.seat:
        instances.free_blocks(tx, after.seat.instance_id, after.id)


def _settle(tx: Transaction, saved: Run, run: Run) -> None:
    """Draw the run's status from its attempts, and end those that have lost their purpose."""
    attempts, now = tx.state.attempts_of(run), tx.clock.now()
    culprit = first_failure(attempts)
    if culprit or (attempts and has_finished_its_work(attempts, run)):
        run = run.stopping(RunReason.JOB_FAILED if culprit else RunReason.ALL_JOBS_DONE)
        cause = f"Job {culprit.job_num} failed." if culprit else "Job 0 is done."
        for attempt in attempts:
            _move(tx, attempt, attempt.stopped(AttemptReason.FOLLOWED_OTHERS, now, cause))
        attempts = tx.state.attempts_of(run)

    if all(attempt.is_finished for attempt in attempts):
        run = _after_try(run, culprit, now)
        record(tx, run, _describe_run(run))
    elif run.reason is None and any(a.status is AttemptStatus.RUNNING for a in attempts):
        run = replace(run, status=RunStatus.RUNNING)
    _save(tx, saved, run)


def _after_try(run: Run, culprit: Attempt | None, now: datetime) -> Run:
    if culprit and culprit.seat and culprit.was_refused and run.reason is RunReason.JOB_FAILED:
        seat = culprit.seat
        place = cluster_name(seat.listing.region) if seat.demand else seat.instance_name
        return run.refused(Refusal(place, culprit.message or "", not seat.seemed_to_fit), now)
    retry_event = culprit.reason.retry_event if culprit and culprit.reason else None
    return run.after_try(run.reason or RunReason.ALL_JOBS_DONE, retry_event, now)


def _save(tx: Transaction, before: Run, after: Run) -> Run:
    return tx.replace(before, replace(after, updated_at=tx.clock.now()))


def _describe(attempt: Attempt) -> str:
    if not attempt.is_finished:
        return _UNDER_WAY[attempt.status]
    words = f"{attempt.status.capitalize()}: {attempt.reason}"
    if attempt.exit_status is not None:
        words += f", exit status {attempt.exit_status}"
    return f"{words}: {attempt.message.splitlines()[0]}" if attempt.message else words


def _describe_run(run: Run) -> str:
    if run.due_at and run.refusals:
        return f"Placing it again, without {run.refusals[-1].place}"
    if run.due_at:
        return f"{'Retrying' if run.failures else 'Next start'} at {moment(run.due_at)}"
    return f"{run.status.capitalize()}: {run.reason}"
