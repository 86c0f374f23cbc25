"""Reading what has outlived its retention."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, select

from moorage.model.event import Event
from moorage.store.queries import load
from moorage.store.tables import attempts, events, runs


def events_before(connection: Connection, time: datetime, limit: int) -> list[Event]:
    """The oldest ones, but none of an unfinished run."""
    unfinished = select(runs.c.id).where(runs.c.id == events.c.run_id, runs.c.finished_at.is_(None))
    old = select(events).where(events.c.recorded_at < time, ~unfinished.exists())
    return load(connection, Event, old.order_by(events.c.recorded_at).limit(limit))


def attempts_ended_since(connection: Connection, ids: Collection[str], time: datetime) -> set[str]:
    query = select(attempts.c.id).where(attempts.c.id.in_(ids), attempts.c.finished_at >= time)
    return set(connection.scalars(query))
