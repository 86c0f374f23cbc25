"""How a service is doing, in sentences. Times are absolute, so that only news changes them."""

from collections.abc import Iterator, Sequence

from moorage.control.causes import Why, cause_of, holdups
from moorage.control.control import Control
from moorage.model.attempt import Attempt, AttemptStatus, Health
from moorage.model.replicas import groups_of, service_of
from moorage.model.run import Run
from moorage.model.units import counted, moment
from moorage.placement.explain import explain
from moorage.placement.outcomes import Blocked
from moorage.store.queries import RunRecord

_REPLICAS_NAMED = 10


def why_serving(record: RunRecord, control: Control) -> Why:
    run, state = record.run, control.state
    replicas = [each for each in record.current if not each.is_finished]
    name, culprit = f'Service "{run.name}"', run.service.undone_by or record.culprit
    summary, next_step = f"{name} {_standing(run, replicas)}.", None
    details = [*_replica_lines(replicas, control)][:_REPLICAS_NAMED] + holdups(record, control)

    if record.culprit and run.due_at:
        cause = cause_of(record.culprit, run)
        details += (f"{cause.cause}, and is replaced at {moment(run.due_at)}", *cause.details)
        next_step = cause.next_step
    blocked = _blocked(run, control)
    if blocked:
        cause = explain(blocked, state.run_names_on_clusters(run.project_id), waits=True)
        details += (f"A new replica is waiting: {cause.cause}", *cause.details)
        next_step = cause.next_step
        if deadline := run.service.room_deadline:
            details.append(f"Without room by {moment(deadline)}, the update is undone")
    if run.service.undone_by:
        cause = cause_of(run.service.undone_by, run)
        lacked_room = "a new replica found no room: " * (run.service.undone_by.seat is None)
        details = [*cause.details, f"The earlier version {_standing(run, replicas)}", *details]
        summary = f"{name} could not be updated: {lacked_room}{cause.cause}."
        next_step = "Make room, or stop it, and apply it again." if lacked_room else cause.next_step
    verdict = blocked.verdict if blocked else None
    return Why(summary, tuple(details), next_step, verdict, culprit=culprit)


def _standing(run: Run, replicas: Sequence[Attempt]) -> str:
    serving = run.service
    wanted, ready = sum(serving.wanted.values()), [each for each in replicas if each.is_serving]
    if not wanted:
        can_wake = any(group.scaling for group in groups_of(service_of(run.spec)).values())
        return "has no replicas" + ", and wakes on the next request" * can_wake
    if serving.is_rolling_out:
        done = sum(each.deployment_num == serving.deployment_num for each in ready)
        return f"is being updated: {done} of {counted(wanted, 'new replica')} ready"
    return f"has {min(len(ready), wanted)} of {counted(wanted, 'replica')} ready"


def _replica_lines(replicas: Sequence[Attempt], control: Control) -> Iterator[str]:
    for replica in replicas:
        name = f"replica {replica.replica_num}"
        if replica.status is AttemptStatus.TERMINATING:
            if left := control.traffic.open_requests(replica.id):
                yield f"{name} stops after its {counted(left, 'open request')}"
        elif replica.status is AttemptStatus.RUNNING and not replica.is_serving:
            records = control.vitals.probes.get(replica.id, ())
            fault = next((each.fault for each in records if each.fault), "it is being probed")
            verb = "is not ready" if replica.health is Health.STARTING else "takes no requests"
            yield f"{name} {verb}: {fault}"


def _blocked(run: Run, control: Control) -> Blocked | None:
    tickets = control.state.queue.of_run(run.id)
    return next(filter(None, map(control.writer.cycle.holdup, tickets)), None)
