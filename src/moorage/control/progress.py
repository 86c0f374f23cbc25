"""The steps that the life cycles of tasks and of services share."""

from collections.abc import Iterable
from dataclasses import replace

from moorage.control import instances
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.control.usage import settle_usage
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus
from moorage.model.job import Job
from moorage.model.run import Run
from moorage.model.units import moment

_UNDER_WAY = {
    AttemptStatus.PULLING: "Pulling the image",
    AttemptStatus.PROVISIONING: "Ready",
    AttemptStatus.RUNNING: "Started",
    AttemptStatus.TERMINATING: "Stopping",
}


def submit_jobs(tx: Transaction, run: Run, jobs: Iterable[Job]) -> None:
    """As the run's next try."""
    now, deployment_num = tx.clock.now(), run.serving.deployment_num if run.serving else 0
    for job in jobs:
        attempt = Attempt(tx.clock.new_id(), run.id, job.replica_num, job.job_num, run.tries, now)
        tx.add(replace(attempt, group=job.group, deployment_num=deployment_num))


def stop_jobs(
    tx: Transaction, attempts: Iterable[Attempt], reason: AttemptReason, message: str | None = None
) -> None:
    for attempt in attempts:
        move(tx, attempt, attempt.stopped(reason, tx.clock.now(), message))


def move(tx: Transaction, before: Attempt, after: Attempt) -> None:
    if after.reason and after.seat and not after.is_finished:
        # Nothing has been sent to a machine that has never answered.
        is_unsent = tx.state.instances[after.seat.instance_id].is_booting
        after = after.ended(after.reason, tx.clock.now()) if is_unsent else after
    tx.replace(before, after)
    if (after.status, after.is_ready) == (before.status, before.is_ready):
        return
    record(tx, after, _describe(after))
    if after.is_finished and after.seat:
        if after.seat.gpu_count:
            fleet_id = tx.state.instances[after.seat.instance_id].fleet_id
            settle_usage(tx, fleet_id, tx.state.runs[after.run_id].user_id)
        instances.free_blocks(tx, after.seat.instance_id, after.id)
        _note_use_of_volumes(tx, after)


def _note_use_of_volumes(tx: Transaction, attempt: Attempt) -> None:
    run = tx.state.runs[attempt.run_id]
    if run.spec_of(attempt).configuration.volumes:
        mounted = tx.state.volumes_of(run.project_id, run.job_of(attempt))
        for volume in {volume.id: volume for _, volume in mounted}.values():
            disk = volume.disk
            disk = replace(disk, is_blank=False) if disk and attempt.started_at else disk
            tx.replace(volume, replace(volume, last_used_at=tx.clock.now(), disk=disk))


def save(tx: Transaction, run: Run) -> Run:
    """Whenever one of its attempts has changed, too: that is what its watchers go by."""
    return tx.replace(tx.state.runs[run.id], replace(run, updated_at=tx.clock.now()))


def record_outcome(tx: Transaction, run: Run) -> None:
    """Of a try whose jobs are all gone."""
    if run.due_at and run.refusals:
        words = f"Placing it again, without {run.refusals[-1].place}"
    elif run.due_at and run.was_preempted:
        words = "Waiting again, first among those of its priority"
    elif run.due_at:
        words = f"{'Retrying' if run.failures else 'Next start'} at {moment(run.due_at)}"
    else:
        words = f"{run.status.capitalize()}: {run.reason}"
    record(tx, run, words)


def _describe(attempt: Attempt) -> str:
    if not attempt.is_finished:
        return _UNDER_WAY[attempt.status]
    words = f"{attempt.status.capitalize()}: {attempt.reason}"
    if attempt.exit_status is not None:
        words += f", exit status {attempt.exit_status}"
    return f"{words}: {attempt.message.splitlines()[0]}" if attempt.message else words
