"""A service's life cycle: keeping the replicas that it should have."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from moorage.control import deployments
from moorage.control.events import record
from moorage.control.progress import record_outcome, save, stop_jobs, submit_jobs
from moorage.control.transaction import Transaction
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Health
from moorage.model.job import jobs_of, kinds_of
from moorage.model.replicas import templates_of
from moorage.model.retry import LONGEST_WAIT, wait_before_retry
from moorage.model.rollout import Steps, next_steps
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.serving import ROOM_PATIENCE, Scale
from moorage.model.units import counted, moment

_NOT_THE_VERSIONS_FAULT = (AttemptReason.INTERRUPTED, AttemptReason.UNREACHABLE)


def settle(tx: Transaction, run: Run) -> Run:
    """Take the steps that are due, and save the run."""
    if run.reason:
        return save(tx, _wind_down(tx, run, run.reason))
    if run.awaits:
        return save(tx, run)
    if run.due_at and run.due_at <= tx.clock.now():
        run = replace(run, due_at=None)
    if any(replica.started_at for replica in tx.state.unfinished_of(run)):
        run = replace(run.with_serving(has_begun=True), gives_up_at=None)
    run = _steer(tx, run) if run.places_singly else _form(tx, run)
    unfinished = tx.state.unfinished_of(run)
    return save(tx, replace(deployments.review(tx, run), status=_status(run, unfinished)))


def after_failure(tx: Transaction, run: Run, replica: Attempt) -> Run:
    """Decide, once, what an ending that we did not ask for means for the service."""
    assert replica.reason is not None
    if replica.was_refused:
        return _refused(tx, run, replica)
    if replica.deployment_num != run.service.deployment_num:
        return run
    is_retried = run.retry is not None and replica.reason.retry_event in run.retry.events
    if run.service.is_rolling_out and not (
        is_retried and (_is_bad_luck(replica) or _is_proven(run, replica))
    ):
        return deployments.roll_back(tx, run, replica)
    return _backed_off(tx, run, replica) if is_retried else run.stopping(RunReason.JOB_FAILED)


def _is_bad_luck(replica: Attempt) -> bool:
    if replica.reason is AttemptReason.EXECUTOR_ERROR:
        # Before the start, its setup may have failed. Afterwards its host or engine has restarted.
        return replica.started_at is not None
    return replica.reason in _NOT_THE_VERSIONS_FAULT


def _is_proven(run: Run, replica: Attempt) -> bool:
    """Whether the update under way leaves its group as it was."""
    assert run.service.proven_num is not None
    before, group = run.specs[run.service.proven_num], replica.group or ""
    return templates_of(before).get(group) == templates_of(run.spec)[group]


def rescale(tx: Transaction, run_id: str, seen: Sequence[Scale], scales: Sequence[Scale]) -> None:
    run = tx.state.runs.get(run_id)
    if run and run.reason is None and run.service.scales == seen:
        before, after = (sum(scale.replicas for scale in each) for each in (seen, scales))
        record(tx, run, f"Scaled from {before} to {counted(after, 'replica')}")
        settle(tx, run.with_serving(scales=tuple(scales)))


def _form(tx: Transaction, run: Run) -> Run:
    """The first replicas start together or not at all, like the nodes of a task."""
    jobs, is_wanted = jobs_of(run.spec), any(run.service.wanted.values())
    unfinished = tx.state.unfinished_of(run)
    gang = tx.state.gang_of(unfinished[0]) if unfinished else []
    has = [(each.group, each.deployment_num) for each in gang]
    if any(each.reason for each in gang):
        stop_jobs(tx, gang, AttemptReason.FOLLOWED_OTHERS, "Another replica could not start.")
    elif not is_wanted or has != [(job.group, run.service.deployment_num) for job in jobs]:
        stop_jobs(tx, gang, AttemptReason.SCALED_DOWN)

    if not is_wanted:
        return replace(run, gives_up_at=None)
    if run.due_at or tx.state.unfinished_of(run):
        return run
    submit_jobs(tx, run, jobs)
    return run.submitted(tx.clock.now())


def _steer(tx: Transaction, run: Run) -> Run:
    def steps_now() -> Steps:
        return next_steps(serving.wanted, tx.state.unfinished_of(run), serving.deployment_num)

    serving = run.service
    stop_jobs(tx, steps_now().stop, AttemptReason.SCALED_DOWN)
    # Those that had no seat are gone at once, which may leave room for more.
    if not run.due_at:
        run = _add_replicas(tx, run, steps_now().start)

    replicas = [each for each in tx.state.unfinished_of(run) if each.reason is None]
    # One that is loading may take hours, and then frees its predecessor's room for the next.
    is_loading = any(each.started_at and each.health is Health.STARTING for each in replicas)
    is_waiting = any(each.started_at is None for each in replicas)
    is_awaited = serving.is_rolling_out and is_waiting and not is_loading
    deadline = serving.room_deadline or tx.clock.now() + ROOM_PATIENCE
    return run.with_serving(room_deadline=deadline if is_awaited else None)


def _add_replicas(tx: Transaction, run: Run, groups: Sequence[str]) -> Run:
    # The replica that failed a rollout keeps its number, so that `logs` still finds it.
    held = (*tx.state.unfinished_of(run), run.service.undone_by)
    taken = {replica.replica_num for replica in held if replica}
    free_nums = (num for num in count() if num not in taken)
    kinds = {job.group: job for job in kinds_of(run.spec)} if groups else {}
    for group, num in zip(groups, free_nums, strict=False):
        submit_jobs(tx, run, [replace(kinds[group], replica_num=num)])
        run = replace(run, tries=run.tries + 1)
    return run


def _refused(tx: Transaction, run: Run, replica: Attempt) -> Run:
    """No command ran, so it goes again at once, without that host and whatever its `retry`."""
    started = (each.try_num for each in tx.state.attempts_of(run) if each.started_at)
    tries_in_vain = max(replica.try_num - max(started, default=-1), 1)
    return replace(
        run,
        refusals=(*run.refusals, replica.refusal),
        refusals_end_at=tx.clock.now() + wait_before_retry(tries_in_vain),
    )


def _backed_off(tx: Transaction, run: Run, replica: Attempt) -> Run:
    assert run.retry is not None
    now = tx.clock.now()
    if run.due_at:
        return run
    was_stable = replica.started_at is not None and now - replica.started_at > LONGEST_WAIT
    failures = 1 if was_stable else run.failures + 1
    if (wait := wait_before_retry(failures)) > run.retry.duration:
        return run.stopping(RunReason.RETRY_LIMIT_EXCEEDED)
    record(tx, run, f"Replacing replica {replica.replica_num} at {moment(now + wait)}")
    return replace(run, failures=failures, due_at=now + wait, gives_up_at=None)


def _wind_down(tx: Transaction, run: Run, reason: RunReason) -> Run:
    stop_jobs(tx, tx.state.attempts_of(run), AttemptReason.FOLLOWED_OTHERS, "A replica failed.")
    if tx.state.unfinished_of(run):
        return run
    run = run.with_serving(has_begun=False, room_deadline=None)
    run = run.after_try(reason, None, tx.clock.now())
    record_outcome(tx, run)
    return run


def _status(run: Run, unfinished: Sequence[Attempt]) -> RunStatus:
    wanted = [replica for replica in unfinished if replica.reason is None]
    if any(replica.status is AttemptStatus.RUNNING for replica in wanted):
        return RunStatus.RUNNING
    if any(replica.seat for replica in (wanted if run.places_singly else unfinished)):
        return RunStatus.PROVISIONING
    return RunStatus.SUBMITTED if wanted else RunStatus.PENDING
