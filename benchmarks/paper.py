"""The real control and placement on hosts that are rows in memory, with no database."""

import itertools
from dataclasses import replace
from datetime import timedelta

from moorage.control import lifecycle, runs
from moorage.control.clock import Clock
from moorage.control.cycle import advance
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Project, User
from moorage.model.attempt import AttemptReason
from tests.placement.scenes import NOW, fleet, host


class _SetClock(Clock):
    def __init__(self):
        super().__init__()
        self.seconds = 0.0
        self._ids = itertools.count()

    def read(self):
        return NOW + timedelta(seconds=self.seconds)

    def new_id(self):
        return f"{next(self._ids):032}"


class PaperFleet:
    """Of hosts with 8 GPUs, each of which is a block."""

    def __init__(self, hosts, users, **fields):
        built, _ = fleet("lab", placement="cluster", **fields)
        instances = [host(64, 8, blocks=8)(built, num).instance for num in range(hosts)]
        first = User("", "", "", False, NOW, NOW)
        people = [replace(first, id=name, name=name, token_hash=name) for name in users]
        project = Project(built.project_id, "main", users[0], NOW)
        self.callers = {user.name: Caller(user, project) for user in people}
        self.state = State([*people, project, built, *instances])
        self.clock = _SetClock()

    def submit(self, user, spec):
        return runs.submit(self._transaction(), self.callers[user], spec).id

    def schedule(self):
        """The runs that have started."""
        tx = self._transaction()
        started = advance(tx).placed
        for attempt in self._attempts(started):
            lifecycle.attempt_started(tx, attempt.id, self.clock.now(), "/", None)
        return list(started)

    def end(self, run_id):
        tx = self._transaction()
        for attempt in self._attempts([run_id]):
            lifecycle.attempt_ended(tx, attempt.id, AttemptReason.DONE, self.clock.now())
        self.state.forget_past_tries(run_id)

    def _attempts(self, run_ids):
        return [a for run_id in run_ids for a in self.state.attempts_of(self.state.runs[run_id])]

    def _transaction(self):
        return Transaction(self.state, self.clock)
