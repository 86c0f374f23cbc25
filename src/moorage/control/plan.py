"""What `apply` would do, found by doing it and taking it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from moorage.control import deployments, lifecycle, runs
from moorage.control.cycle import decide
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.job import kinds_of
from moorage.model.replicas import first_counts, service_of
from moorage.model.run import Run, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.model.serving import Scale
from moorage.placement.listing import Offers, View
from moorage.placement.offers import list_offers
from moorage.placement.outcomes import Bar, Blocked, Placed, Verdict
from moorage.placement.outlook import Outlook, Prospect
from moorage.placement.place import candidates
from moorage.placement.request import request_for


@dataclass(frozen=True, slots=True)
class Plan:
    offers: tuple[Offers, ...]
    """By node of a task, or by group of a service."""
    outcome: Placed | Blocked | None = None
    """None where nothing is placed: a listing of offers, or an update in place."""
    prospect: Prospect | None = None
    """Set if it would wait."""
    victims: tuple[str, ...] = ()
    """The runs that it would preempt."""
    updates: bool = False
    rolls_out: bool = False
    stops_first: bool = False
    """A replica must give up its port before its successor can start."""
    changes: tuple[str, ...] = ()
    """The fields that differ from the unfinished run of that name."""
    run_names: Mapping[str, str] = field(default_factory=dict)
    """Of the attempts on clusters."""
    after: Sequence[Run] = ()
    """Those that its `after` names. The outcome is what would happen if they were all done."""

    @property
    def waits(self) -> bool:
        return self.prospect is not None


def plan_run(
    tx: Transaction, caller: Caller, spec: RunSpec, view: View, after: Sequence[Run] = ()
) -> Plan:
    """`tx` is a rehearsal. The first member of a sweep stands for them all."""
    state = tx.state
    active = runs.active_run(state, caller, spec)
    if active:
        runs.check_may_replace(state, caller, active)
    changes = tuple(sorted(runs.differences(active.spec, spec))) if active else ()
    if active and runs.can_update(caller, active, spec):
        return replace(_plan_update(tx, caller, active, spec, view), updates=True, changes=changes)
    if active:
        lifecycle.stop(tx, active, abort=False)

    run = runs.submit(tx, caller, _cut_to_first_member(spec).model_copy(update={"run_name": None}))
    if run.is_sweep:
        (run,) = state.ties.under_way(run.id)
    if run.status is RunStatus.PENDING:
        # What would happen if its time had come, or a request for it.
        run = replace(run, due_at=None)
        if run.serving:
            counts, now = first_counts(service_of(spec)).items(), tx.clock.now()
            run = run.with_serving(scales=tuple(Scale(*each, now) for each in counts))
        lifecycle.begin_try(tx, run)
    return replace(_plan_ticket(tx, caller, run, view), changes=changes, after=after)


def _cut_to_first_member(spec: RunSpec) -> RunSpec:
    if not (matrix := getattr(spec.configuration, "matrix", None)):
        return spec
    first = {"matrix": {name: values[:1] for name, values in matrix.items()}}
    return spec.model_copy(update={"configuration": spec.configuration.model_copy(update=first)})


def _plan_update(tx: Transaction, caller: Caller, active: Run, spec: RunSpec, view: View) -> Plan:
    if active.serving is None:
        return plan_offers(tx.state, caller, spec, view)
    run = runs.apply(tx, caller, spec, seen=None, force=True)
    is_new = run.service.deployment_num != active.service.deployment_num
    plan = _plan_ticket(tx, caller, run, view)
    return replace(plan, rolls_out=is_new and run.service.is_rolling_out)


def _plan_ticket(tx: Transaction, caller: Caller, run: Run, view: View) -> Plan:
    """What becomes of the run's waiting jobs: of the first to find no room, if any does."""
    state, now = tx.state, tx.clock.now()
    if not (tickets := state.queue.of_run(run.id)):
        return plan_offers(state, caller, run.spec, view)
    cycle = decide(state, now)
    ticket = next((each for each in tickets if each.id not in cycle.placed), tickets[0])
    holdup = cycle.holdup(ticket)
    outcome = cycle.placed.get(ticket.id) or cycle.refused.get(ticket.id) or holdup
    listed = ticket.request
    if run.serving:
        each_group = request_for(run.spec, run.project_id, by_admin=True, jobs=kinds_of(run.spec))
        listed = replace(listed, kinds=each_group.kinds, jobs=each_group.jobs)

    match outcome:
        case Placed():
            pools = [state.inventory.pool(outcome.fleet.id)]
        case Blocked() if outcome.verdict is not Verdict.NEVER:
            pools = [state.inventory.pool(outcome.fleets[0].fleet.id)]
            # Room that runs further up the queue are waiting for is not on offer.
            view = replace(
                view,
                all_busy=outcome.jobs == 1,
                without_clouds=not outcome.fleets[0].needed or outcome.verdict is Verdict.BUSY,
            )
        case _:
            pools = []
    outlook = Outlook(state.inventory, state.queue, cycle, run.project_id, now)
    return Plan(
        offers=list_offers(state.inventory, pools, listed, view),
        outcome=outcome,
        prospect=outlook.of(ticket) if holdup else None,
        victims=cycle.victims.get(ticket, ()),
        stops_first=bool(holdup and deployments.rival_of(state, ticket)),
        run_names=state.run_names_on_clusters(run.project_id),
    )


def plan_offers(state: State, caller: Caller, spec: RunSpec, view: View) -> Plan:
    """The offers of every fleet that the caller may use."""
    request = request_for(
        spec, caller.project.id, by_admin=caller.user.is_admin, jobs=kinds_of(spec)
    )
    pools = [
        pool for pool, bar in candidates(state.inventory, request) if bar is not Bar.ADMINS_ONLY
    ]
    return Plan(list_offers(state.inventory, pools, request, view))
