"""What one run's progress means for others: its sweep, and those that come after it."""

from dataclasses import replace

from moorage.control import lifecycle, sweeps
from moorage.control.events import record
from moorage.control.progress import save
from moorage.control.transaction import Transaction
from moorage.model import pipeline
from moorage.model.run import Run
from moorage.model.sweep import noting


def proceed(tx: Transaction, run: Run) -> Run:
    """Start a run that has not begun, or fail it, or let it wait for those that it comes after."""
    if run.fault:
        record(tx, run, f"Called off: {run.fault}")
        for member in tx.state.ties.members(run.id):
            lifecycle.call_off(tx, replace(member, fault=run.fault, let_down_by=run.let_down_by))
        return lifecycle.call_off(tx, run)
    if run.awaits:
        return save(tx, run)
    return sweeps.begin(tx, run) if run.is_sweep else lifecycle.begin_try(tx, run)


class Succession:
    """Reads a transaction's steps, its own included, so a chain of any length needs no recursion.

    All of it is committed with the change that caused it, so a restart finds nothing left to do.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._steps_read = 0

    def catch_up(self) -> bool:
        """Whether there was anything to do."""
        tx, steps = self._tx, self._tx.steps
        while changes := tx.steps_since(self._steps_read):
            self._steps_read += len(changes)
            runs = [
                change.after
                for change in changes
                if isinstance(change.before, Run)
                and isinstance(change.after, Run)
                and change.before.status is not change.after.status
            ]
            self._tell_sweeps(runs)
            for run in (each for each in runs if each.is_finished):
                for follower in tx.state.ties.followers(run.id):
                    if follower.reason is None:
                        proceed(tx, pipeline.past(follower, run))
        return tx.steps > steps

    def _tell_sweeps(self, runs: list[Run]) -> None:
        told: dict[str, Run] = {}
        for run in runs:
            if sweep := self._tx.state.runs.get(run.sweep_id or ""):
                told[sweep.id] = noting(told.get(sweep.id, sweep), run)
        for sweep in told.values():
            sweeps.settle(self._tx, sweep)
