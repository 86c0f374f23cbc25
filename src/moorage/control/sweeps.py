"""A sweep's members: making them, letting them go in turn, and ending the sweep after the last."""

from collections.abc import Iterable
from dataclasses import replace

from moorage.control import lifecycle
from moorage.control.progress import record_outcome, save
from moorage.control.transaction import Transaction
from moorage.model import sweep as model
from moorage.model.run import Run, RunStatus


def add_members(tx: Transaction, sweep: Run) -> None:
    """Each is a little younger than the last, which is what keeps them in order in the queue."""
    for num, variables in enumerate(model.combinations(sweep.task)):
        tx.add(model.new_member(sweep, num, variables, tx.clock.new_id(), tx.clock.now()))


def reopen_members(tx: Transaction, sweep: Run, members: Iterable[Run]) -> None:
    for member in members:
        tx.replace(member, model.in_step(model.reopened(member, tx.clock.now()), sweep))


def update(tx: Transaction, before: Run, after: Run) -> Run:
    """A lower `max_parallel` stops nothing: it takes effect as members end."""
    if after.priority != before.priority:
        for member in tx.state.ties.members(after.id):
            save(tx, model.in_step(member, after))
    return _let_go(tx, after)


def begin(tx: Transaction, sweep: Run) -> Run:
    return _let_go(tx, replace(sweep, status=RunStatus.SUBMITTED, tries=sweep.tries + 1))


def settle(tx: Transaction, sweep: Run) -> Run:
    """Only once it has noted every change of its members, which decide how it ends."""
    if tx.state.ties.under_way(sweep.id) or tx.state.ties.held(sweep.id):
        return _let_go(tx, sweep)
    sweep = model.ended(sweep, tx.clock.now())
    record_outcome(tx, sweep)
    return save(tx, sweep)


def _let_go(tx: Transaction, sweep: Run) -> Run:
    ties = tx.state.ties
    if sweep.status in (RunStatus.SUBMITTED, RunStatus.RUNNING):
        room = model.width_of(sweep.task) - len(ties.under_way(sweep.id))
        for member in ties.held(sweep.id)[: max(room, 0)]:
            lifecycle.begin_try(tx, member)
    return save(tx, sweep)
