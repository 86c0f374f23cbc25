"""Reads. Each is a function of a connection, to be given to `Database.read`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import (
    BindParameter,
    Column,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    func,
    literal,
    select,
    tuple_,
)

from moorage.model.account import Member, Project, User
from moorage.model.attempt import Attempt, first_failure, last_failure, latest_of_each_job
from moorage.model.change import Row
from moorage.model.event import Event
from moorage.model.fleet import Allocation, Fleet, FleetStatus, Instance
from moorage.model.repo import Repo
from moorage.model.run import Run, RunStatus
from moorage.model.secret import Secret
from moorage.model.usage import Usage
from moorage.model.volume import Volume
from moorage.model.webhook import Notice, Webhook
from moorage.store.columns import text_in
from moorage.store.tables import TABLE_OF, attempts, events, fleets, instances, runs, users

R = TypeVar("R", bound=Row)

_MOST_TRIES = 100
"""Of each job, in a record. A service or a schedule makes new ones for as long as it lasts."""
_EVERY_TRY = 2**31 - 1
_IS_MEMBER = runs.c.sweep_id.is_not(None)


@dataclass(frozen=True, slots=True)
class Page:
    """Newest first unless `ascending`, starting after the row that the cursor names."""

    limit: int = 100
    ascending: bool = False
    after_time: datetime | None = None
    after_id: str | None = None


@dataclass(frozen=True, slots=True)
class RunRecord:
    run: Run
    attempts: tuple[Attempt, ...]
    """Oldest try first, then by replica and job."""
    fleet_name: str | None
    members: Mapping[RunStatus, int] = field(default_factory=dict)
    """Of a sweep: how many have each status."""
    paid_attempts: tuple[Attempt, ...] = ()
    """Of a sweep: its members' attempts in clouds."""

    @property
    def current(self) -> tuple[Attempt, ...]:
        return tuple(latest_of_each_job(self.attempts))

    @property
    def culprit(self) -> Attempt | None:
        run = self.run
        if run.serving is None:
            return first_failure(self.current)
        # A service outlives the failures of replicas that it has replaced.
        has_failed = run.reason is not None and not run.reason.is_users_wish
        return last_failure(self.current) if has_failed or (run.due_at and run.failures) else None


def live_rows(connection: Connection) -> list[Row]:
    """All that control keeps in memory, each row after those that it refers to."""
    # A member that goes again has no use for its attempts of before.
    is_held = _IS_MEMBER & (runs.c.status == RunStatus.PENDING) & runs.c.due_at.is_(None)
    unfinished = select(runs.c.id).where(runs.c.finished_at.is_(None), ~is_held)
    return [
        *_all(connection, User),
        *_all(connection, Project),
        *_all(connection, Member),
        *_all(connection, Repo),
        *_all(connection, Secret),
        *_all(connection, Webhook),
        *_all(connection, Notice),
        *_all(connection, Volume),
        *_all(connection, Fleet, fleets.c.status != FleetStatus.TERMINATED),
        *_all(connection, Instance, instances.c.finished_at.is_(None)),
        *_all(connection, Run, runs.c.finished_at.is_(None)),
        *load(connection, Attempt, _latest_attempts(unfinished), tries=1),
        *_all(connection, Allocation),
        *_all(connection, Usage),
    ]


def list_runs(
    connection: Connection,
    project_ids: Collection[str],
    page: Page,
    *,
    user_name: str | None = None,
    repo_id: str | None = None,
    only_active: bool = False,
    name_part: str | None = None,
    statuses: Collection[RunStatus] | None = None,
    run_type: str | None = None,
    fleet_name: str | None = None,
    sweep_id: str | None = None,
    with_members: bool = False,
    tries: int | None = None,
) -> list[RunRecord]:
    """With `sweep_id`, only its members. Otherwise a sweep stands for them, unless asked."""
    query = select(runs.c.submitted_at, runs.c.id).where(~runs.c.deleted)
    if sweep_id or not with_members:
        query = query.where(runs.c.sweep_id == sweep_id)
    if user_name is not None:
        user_ids = connection.scalars(select(users.c.id).where(users.c.name == user_name)).all()
        if not user_ids:
            return []
        query = query.where(runs.c.user_id.in_(user_ids))
    if repo_id is not None:
        query = query.where(text_in(runs.c.spec, "repo_id", connection.dialect) == repo_id)
    if name_part:
        query = query.where(runs.c.name.icontains(name_part, autoescape=True))
    if statuses is not None:
        query = query.where(runs.c.status.in_(statuses))
    if run_type is not None:
        type_of_run = text_in(runs.c.spec, ("configuration", "type"), connection.dialect)
        query = query.where(type_of_run == run_type)
    if fleet_name is not None:
        named = select(fleets.c.id).where(fleets.c.name == fleet_name)
        query = query.where(runs.c.fleet_id.in_(named))

    # These are shaped so that no database goes through a whole history for one page of it.
    of_projects = select(runs.c.id).where(runs.c.project_id.in_(project_ids))
    if only_active:
        unfinished = of_projects.where(runs.c.finished_at.is_(None)).correlate(None)
        parts = [query.where(runs.c.id.in_(unfinished))]
    elif sweep_id:
        parts = [query] if connection.scalar(of_projects.where(runs.c.id == sweep_id)) else []
    else:
        parts = [query.where(runs.c.project_id == each) for each in project_ids]
    keys = (
        key for part in parts for key in connection.execute(_paged(part, runs.c.submitted_at, page))
    )
    ids = [key.id for key in sorted(keys, reverse=not page.ascending)[: page.limit]]
    found = _paged(select(runs).where(runs.c.id.in_(ids)), runs.c.submitted_at, page)
    return _records(connection, found, tries)


def find_run(
    connection: Connection, project_id: str, *, name: str | None = None, run_id: str | None = None
) -> RunRecord | None:
    """By id, or else the latest of that name."""
    chosen = runs.c.id == run_id if run_id else runs.c.name == name
    query = select(runs).where(runs.c.project_id == project_id, ~runs.c.deleted, chosen)
    found = _records(connection, query.order_by(runs.c.submitted_at.desc()).limit(1), tries=None)
    return found[0] if found else None


def runs_named(connection: Connection, project_id: str, names: Collection[str]) -> list[RunRecord]:
    """Every run that has had one of these names."""
    named = select(runs).where(runs.c.project_id == project_id, runs.c.name.in_(names))
    return _records(connection, named.where(~runs.c.deleted), tries=_EVERY_TRY)


def latest_named(connection: Connection, project_id: str, names: Collection[str]) -> dict[str, Run]:
    query = select(runs).where(runs.c.project_id == project_id, ~runs.c.deleted)
    query = query.order_by(runs.c.submitted_at.desc()).limit(1)
    found = (load(connection, Run, query.where(runs.c.name == name)) for name in names)
    return {run.name: run for each in found for run in each}


def members_of(
    connection: Connection,
    sweep_id: str,
    statuses: Collection[RunStatus] = tuple(RunStatus),
    limit: int | None = None,
) -> list[RunRecord]:
    """In the order in which they start."""
    query = select(runs).where(runs.c.sweep_id == sweep_id, runs.c.status.in_(statuses))
    return _records(connection, query.order_by(runs.c.submitted_at).limit(limit), _EVERY_TRY)


def recent_run_names(connection: Connection, project_id: str) -> list[str]:
    names = select(runs.c.name).where(runs.c.project_id == project_id, ~runs.c.deleted)
    names = names.where(~_IS_MEMBER)
    return list(connection.scalars(names.order_by(runs.c.submitted_at.desc()).limit(200)))


def find_attempt(connection: Connection, project_id: str, attempt_id: str) -> Attempt | None:
    query = select(attempts).join(runs).where(attempts.c.id == attempt_id)
    found = load(connection, Attempt, query.where(runs.c.project_id == project_id, ~runs.c.deleted))
    return found[0] if found else None


def list_events(
    connection: Connection, page: Page, filters: Sequence[tuple[str, Collection[str | None]]]
) -> list[Event]:
    """`filters` names fields of an event, each with the values that it may have."""
    query = select(events)
    for name, values in filters:
        accepted: ColumnElement[bool] = events.c[name].in_([v for v in values if v is not None])
        if None in values:
            accepted |= events.c[name].is_(None)
        query = query.where(accepted)
    return load(connection, Event, _paged(query, events.c.recorded_at, page))


def _records(connection: Connection, query: Select[Any], tries: int | None) -> list[RunRecord]:
    found = load(connection, Run, query)
    if not found:
        return []
    ids = [run.id for run in found]
    by_run: dict[str, list[Attempt]] = defaultdict(list)
    tries = _MOST_TRIES if tries is None else tries
    for attempt in load(connection, Attempt, _ATTEMPTS_OF_RUNS, ids=ids, tries=tries):
        by_run[attempt.run_id].append(attempt)
    fleet_names = dict(connection.execute(_FLEETS_OF_RUNS, {"ids": ids}).all())
    sweep_ids = [run.id for run in found if run.is_sweep]
    members = _count_members(connection, sweep_ids) if sweep_ids else {}
    paid = _paid_attempts(connection, sweep_ids) if sweep_ids else {}
    return [
        RunRecord(
            run,
            tuple(by_run[run.id]),
            fleet_names.get(run.id),
            members.get(run.id, {}),
            tuple(paid.get(run.id, ())),
        )
        for run in found
    ]


def _count_members(connection: Connection, sweep_ids: list[str]) -> dict[str, Counter[RunStatus]]:
    key = (runs.c.sweep_id, runs.c.status)
    query = select(*key, func.count()).where(runs.c.sweep_id.in_(sweep_ids)).group_by(*key)
    counts: dict[str, Counter[RunStatus]] = defaultdict(Counter)
    for sweep_id, status, count in connection.execute(query):
        counts[sweep_id][status] = count
    return counts


def _paid_attempts(connection: Connection, sweep_ids: list[str]) -> dict[str, list[Attempt]]:
    rented = select(instances.c.id).where(instances.c.rental.is_not(None))
    seated_on = text_in(attempts.c.seat, "instance_id", connection.dialect)
    query = select(runs.c.sweep_id, attempts).join_from(attempts, runs)
    query = query.where(rented.exists(), runs.c.sweep_id.in_(sweep_ids), seated_on.in_(rented))
    paid: dict[str, list[Attempt]] = defaultdict(list)
    for row in map(dict, connection.execute(query).mappings()):
        paid[row.pop("sweep_id")].append(Attempt(**row))
    return paid


def _latest_attempts(run_ids: BindParameter[Any] | Select[Any]) -> Select[Any]:
    """Up to `tries` of each job, oldest first."""
    job = (attempts.c.run_id, attempts.c.replica_num, attempts.c.job_num)
    age = func.row_number().over(partition_by=job, order_by=attempts.c.try_num.desc())
    aged = select(attempts.c.id, age.label("age")).where(attempts.c.run_id.in_(run_ids)).subquery()
    query = select(attempts).join(aged, aged.c.id == attempts.c.id)
    return query.where(aged.c.age <= bindparam("tries")).order_by(attempts.c.try_num, *job)


# These take longer to build than to run.
_IDS = bindparam("ids", expanding=True, type_=runs.c.id.type)
_ATTEMPTS_OF_RUNS = _latest_attempts(_IDS)
_FLEETS_OF_RUNS = select(runs.c.id, fleets.c.name).join(fleets).where(runs.c.id.in_(_IDS))


def _paged(query: Select[Any], time: Column[Any], page: Page) -> Select[Any]:
    key = (time, time.table.c.id)
    if page.after_time is not None:
        position: ColumnElement[Any] = time
        cursor: ColumnElement[Any] = literal(page.after_time, time.type)
        if page.after_id is not None:
            position, cursor = tuple_(*key), tuple_(cursor, literal(page.after_id))
        query = query.where(position > cursor if page.ascending else position < cursor)
    order = (column.asc() if page.ascending else column.desc() for column in key)
    return query.order_by(*order).limit(page.limit)


def _all(connection: Connection, kind: type[R], *conditions: ColumnElement[bool]) -> list[R]:
    return load(connection, kind, select(TABLE_OF[kind]).where(*conditions))


def load(connection: Connection, kind: type[R], query: Select[Any], **values: Any) -> list[R]:
    build: Any = kind
    rows = connection.execute(query, values)
    # Python finds a parameter at once only by the very same string.
    names = [sys.intern(str(name)) for name in rows.keys()]  # noqa: SIM118
    return [build(**dict(zip(names, row, strict=True))) for row in rows]
