"""Reading what it takes to work out costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select

from moorage.model.attempt import Attempt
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
        fleet_names={fleet_id: name for fleet_id, name in connection.execute(of_fleets)},  # noqa: C416
        runs={run_id: (name, user) for run_id, name, user in connection.execute(names)},
    )
