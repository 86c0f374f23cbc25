"""How a service goes from one version to the next, or back."""

from dataclasses import replace

from moorage.control.events import record
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.attempt import Attempt
from moorage.model.replicas import service_of, templates_of
from moorage.model.run import Run
from moorage.model.run_spec import RunSpec
from moorage.model.serving import Deployment
from moorage.placement.outcomes import Placed
from moorage.placement.place import place
from moorage.placement.queue import Ticket
from moorage.spec.references import InstanceByName


def update(tx: Transaction, run: Run, spec: RunSpec) -> Run:
    """Only a change that replicas depend on makes a new deployment."""
    serving, num, run = run.service, run.service.deployment_num, replace(run, turned_down=())
    if templates_of(spec) != templates_of(run.spec):
        num = serving.deployments_made
        run = run.with_serving(deployments_made=num + 1, room_deadline=None)
        # The new version may be the cure for what was being retried.
        run = replace(run, failures=0, due_at=None) if run.failures else run
    return _switch(tx, run.without_refusals().with_serving(undone_by=None), Deployment(num, spec))


def roll_back(tx: Transaction, run: Run, culprit: Attempt) -> Run:
    proven_num = run.service.proven_num
    assert proven_num is not None
    failed = f"Deployment {run.service.deployment_num} failed with replica {culprit.replica_num}"
    record(tx, run, f"{failed}; back to deployment {proven_num}")
    run = run.without_refusals().with_serving(undone_by=culprit, room_deadline=None)
    spec = run.specs[proven_num]
    if service_of(run.spec).auth:
        # Going back must not open a service that was just closed.
        closed = spec.configuration.model_copy(update={"auth": True})
        spec = spec.model_copy(update={"configuration": closed})
    return _switch(tx, replace(run, turned_down=()), Deployment(proven_num, spec))


def review(tx: Transaction, run: Run) -> Run:
    """Note when the present deployment has proven itself, and forget those that are over."""
    serving, unfinished = run.service, tx.state.unfinished_of(run)
    current = [each for each in unfinished if each.deployment_num == serving.deployment_num]
    serves = sum(replica.is_serving for replica in current)
    needed = sum(serving.wanted.values()) if serving.is_rolling_out else 1
    proven_num = serving.deployment_num if serves >= max(needed, 1) else serving.proven_num
    if serving.is_rolling_out and proven_num == serving.deployment_num:
        record(tx, run, f"Rolled out deployment {proven_num}")
    in_use = {proven_num, *(replica.deployment_num for replica in unfinished)}
    earlier = tuple(each for each in serving.earlier if each.num in in_use)
    return run.with_serving(proven_num=proven_num, earlier=earlier)


def rival_of(state: State, ticket: Ticket) -> Attempt | None:
    """The outdated replica whose volume a waiting one needs, or whose port is all that it lacks."""
    run, request = state.runs[ticket.run_id], ticket.request
    if not (request.port or request.disks) or not request.is_later_replica:
        return None
    outdated = [
        replica
        for replica in state.unfinished_of(run)
        if replica.deployment_num != run.service.deployment_num
    ]
    # One at a time: the rest serve until the last to make way has a successor that does.
    if any(replica.reason for replica in outdated) or any(
        replica.seat and not (replica.reason or replica.is_serving)
        for replica in state.unfinished_of(run)
    ):
        return None
    for replica in outdated:
        if replica.seat and set(replica.seat.disks) & set(request.disks):
            return replica
        if replica.seat and request.port and replica.port == request.port:
            there = (InstanceByName(name=replica.seat.instance_name),)
            if isinstance(
                place(
                    state.inventory, replace(request, port=None, instances=there, may_launch=False)
                ),
                Placed,
            ):
                return replica
    return None


def _switch(tx: Transaction, run: Run, to: Deployment) -> Run:
    """Replicas that are made just as the deployment would make them count as its own."""
    specs = run.specs
    templates = {num: templates_of(spec) for num, spec in specs.items()}
    wanted = templates_of(to.spec)
    for replica in tx.state.unfinished_of(run):
        group = replica.group or ""
        if templates[replica.deployment_num][group] == wanted.get(group):
            tx.replace(replica, replace(replica, deployment_num=to.num))
    earlier = tuple(Deployment(num, spec) for num, spec in specs.items() if num != to.num)
    serving = run.service.fitted_to(service_of(to.spec), tx.clock.now())
    return replace(
        run, spec=to.spec, serving=replace(serving, deployment_num=to.num, earlier=earlier)
    )
