"""What `apply` would do, found by doing it and taking it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from moorage.control import lifecycle, runs
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.run import RunStatus
from moorage.model.run_spec import RunSpec
from moorage.placement.listing import Offers, View
from moorage.placement.offers import list_offers
from moorage.placement.outcomes import Bar, Blocked, Placed, Verdict
from moorage.placement.place import candidates
from moorage.placement.queue import schedule
from moorage.placement.request import request_for


@dataclass(frozen=True, slots=True)
class Plan:
    offers: tuple[Offers, ...]
    """By job."""
    outcome: Placed | Blocked | None = None
    """None where nothing is placed: a listing of offers, or an update in place."""
    waits: bool = False
    runs_ahead: int = 0
    updates: bool = False
    changes: tuple[str, ...] = ()
    """The fields that differ from the unfinished run of that name."""
    run_names: Mapping[str, str] = field(default_factory=dict)
    """Of the attempts on clusters."""


def plan_run(tx: Transaction, caller: Caller, spec: RunSpec, view: View) -> Plan:
    """`tx` is a rehearsal."""
    state = tx.state
    active = runs.active_run(state, caller, spec)
    changes = tuple(sorted(runs.differences(active.spec, spec))) if active else ()
    if active and runs.can_update(active, spec):
        return replace(plan_offers(state, caller, spec, view), updates=True, changes=changes)
    if active:
        lifecycle.stop(tx, active, abort=False)

    run = runs.submit(tx, caller, spec.model_copy(update={"run_name": None}))
    if run.status is RunStatus.PENDING:
        lifecycle.begin_try(tx, run)
    ticket = state.queue.get(run.id)
    assert ticket is not None
    cycle = schedule(state.inventory, state.queue)
    holdup = cycle.holdup(ticket)
    outcome = cycle.placed.get(run.id) or cycle.refused.get(run.id) or holdup

    match outcome:
        case Placed():
            pools = [state.inventory.pool(outcome.fleet.id)]
        case Blocked() if outcome.verdict is not Verdict.NEVER:
            pools = [state.inventory.pool(outcome.fleets[0].fleet.id)]
            # Room that runs further up the queue are waiting for is not on offer.
            view = replace(view, all_busy=not ticket.request.is_gang)
        case _:
            pools = []
    return Plan(
        offers=list_offers(state.inventory, pools, ticket.request, view),
        outcome=outcome,
        waits=holdup is not None and run.id not in cycle.placed,
        runs_ahead=state.queue.count_ahead(ticket),
        changes=changes,
        run_names=state.run_names_on_clusters(),
    )


def plan_offers(state: State, caller: Caller, spec: RunSpec, view: View) -> Plan:
    """The offers of every fleet that the caller may use."""
    request = request_for(spec, caller.project.id, by_admin=caller.user.is_admin)
    pools = [
        pool for pool, bar in candidates(state.inventory, request) if bar is not Bar.ADMINS_ONLY
    ]
    return Plan(list_offers(state.inventory, pools, request, view))
