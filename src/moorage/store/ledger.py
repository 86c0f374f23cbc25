"""Reading what it takes to work out costs and GPU hours."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from moorage.model.attempt import Attempt
from moorage.model.consumption import Consumption, Holding, consumption, gpu_holding
from moorage.model.cost import tenures
from moorage.model.fleet import Instance
from moorage.store.columns import text_in
from moorage.store.queries import load
from moorage.store.tables import attempts, fleets, instances, runs, users


@dataclass(frozen=True, slots=True)
class Ledger:
    instances: Sequence[Instance]
    attempts: Sequence[Attempt]
    fleet_names: Mapping[str, str]
    runs: Mapping[str, tuple[str, str]]
    """By id: the run's name, and its user's."""


def read_ledger(connection: Connection, project_id: str, since: datetime) -> Ledger:
    """Deleted runs and fleets are in it too: they were paid for."""
    rented = (
        select(instances)
        .join(fleets)
        .where(fleets.c.project_id == project_id, instances.c.rental.is_not(None))
        .where(instances.c.finished_at.is_(None) | (instances.c.finished_at > since))
    )
    seated_on = text_in(attempts.c.seat, "instance_id", connection.dialect)
    theirs = select(attempts).where(seated_on.in_(rented.with_only_columns(instances.c.id)))
    names = select(runs.c.id, runs.c.name, users.c.name).join(users)
    names = names.where(runs.c.id.in_(theirs.with_only_columns(attempts.c.run_id)))
    of_fleets = select(fleets.c.id, fleets.c.name).where(fleets.c.project_id == project_id)
    return Ledger(
        instances=load(connection, Instance, rented),
        attempts=load(connection, Attempt, theirs),
        fleet_names=dict(connection.execute(of_fleets).all()),
        runs={run_id: (name, user) for run_id, name, user in connection.execute(names)},
    )


def read_consumption(
    connection: Connection, project_id: str, times: Sequence[datetime], now: datetime
) -> Consumption:
    ledger = read_ledger(connection, project_id, times[0])
    return consumption(
        _gpu_holdings(connection, project_id, times[0], now),
        tenures(ledger.instances, ledger.attempts, times[0], now),
        {run_id: user for run_id, (_, user) in ledger.runs.items()},
        times,
    )


def _gpu_holdings(
    connection: Connection, project_id: str, since: datetime, now: datetime
) -> Iterator[Holding]:
    """Of deleted runs too. They are read in batches, as a year of them may be very many."""
    query = (
        select(users.c.name, attempts.c.seat, attempts.c.started_at, attempts.c.finished_at)
        .select_from(attempts.join(runs).join(users))
        .where(runs.c.project_id == project_id, attempts.c.seat.is_not(None))
        .where(runs.c.finished_at.is_(None) | (runs.c.finished_at > since))
        .where(attempts.c.finished_at.is_(None) | (attempts.c.finished_at > since))
    )
    for user, seat, started_at, end in connection.execute(query.execution_options(yield_per=500)):
        if holding := gpu_holding(user, seat, started_at, end or now):
            yield holding
