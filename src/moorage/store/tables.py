"""The schema. Each table has the fields of one class of the model, under the same names."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    false,
    text,
)

from moorage.model.account import Member, Project, Role, User
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Health, Seat
from moorage.model.event import Event
from moorage.model.fleet import (
    Allocation,
    Fleet,
    FleetStatus,
    Hop,
    Instance,
    InstanceStatus,
    Listing,
)
from moorage.model.hardware import Hardware
from moorage.model.refusal import Refusal
from moorage.model.rental import Rental, Supply
from moorage.model.repo import Repo
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.model.secret import Secret
from moorage.model.serving import Serving
from moorage.model.shape import Division
from moorage.model.usage import Usage
from moorage.model.volume import Disk, Volume, VolumeStatus
from moorage.model.webhook import Notice, Occasion, Webhook
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.spec.volume import VolumeConfiguration
from moorage.store.columns import Json, Moment, Word

metadata = MetaData()


def _id() -> Column[str]:
    return Column("id", String, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _refers(name: str, table: str, *, nullable: bool = False, key: bool = False) -> Column[str]:
    # Deferred, so that the order of a commit's statements doesn't matter.
    target = ForeignKey(f"{table}.id", deferrable=True, initially="DEFERRED")
    return Column(name, String, target, nullable=nullable, primary_key=key)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    some = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=some, postgresql_where=some)


def _name_of_the_living(table: str) -> Index:
    """A deleted row stays, and its name is free again."""
    return _partial(f"{table}_by_name", "name", where="deleted_at IS NULL", unique=True)


# One row. A standby reads it before any migration, so its columns must never change.
installation = Table(
    "installation",
    metadata,
    _id(),
    _required("epoch", BigInteger),
    _required("commits", BigInteger),
)

users = Table(
    "users",
    metadata,
    _id(),
    _required("name", String),
    Column("token_hash", String, unique=True),
    _required("is_admin", Boolean),
    _required("created_at", Moment),
    _required("token_issued_at", Moment),
    Column("email", String),
    _required("is_active", Boolean),
    Column("startup_token_hash", String),
    Column("deleted_at", Moment),
    _name_of_the_living("users"),
)

projects = Table(
    "projects",
    metadata,
    _id(),
    _required("name", String),
    _refers("owner_id", "users"),
    _required("created_at", Moment),
    _required("is_public", Boolean),
    Column("deleted_at", Moment),
    _name_of_the_living("projects"),
)

members = Table(
    "members",
    metadata,
    _refers("project_id", "projects", key=True),
    _refers("user_id", "users", key=True),
    _required("role", Word(Role)),
)

repos = Table(
    "repos",
    metadata,
    _refers("project_id", "projects", key=True),
    _refers("user_id", "users", key=True),
    Column("repo_id", String, primary_key=True),
    _required("repo_type", String),
    _required("name", String),
    Column("sealed_access", Text),
)

secrets = Table(
    "secrets",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("name", String),
    _required("sealed_value", Text),
    Index("secrets_by_name", "project_id", "name", unique=True),
)

webhooks = Table(
    "webhooks",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("sealed_url", Text),
    _required("host", String),
    _required("occasions", Json(tuple[Occasion, ...])),
    Column("delivered_at", Moment),
    Column("fault", Text),
    _required("failures", Integer),
    Column("retry_at", Moment),
    _required("given_up", BigInteger),
    Index("webhooks_by_project", "project_id", unique=True),
)

notices = Table(
    "notices",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("num", BigInteger),
    _required("created_at", Moment),
    _required("body", Text),
)

volumes = Table(
    "volumes",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _refers("user_id", "users"),
    _required("name", String),
    _required("configuration", Json(VolumeConfiguration)),
    _required("created_at", Moment),
    _required("status", Word(VolumeStatus)),
    Column("message", Text),
    Column("size_bytes", BigInteger),
    Column("last_used_at", Moment),
    Column("disk", Json(Disk)),
    Index("volumes_by_name", "project_id", "name", unique=True),
)

fleets = Table(
    "fleets",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _required("name", String),
    _required("configuration", Json(FleetConfiguration)),
    _required("created_at", Moment),
    _required("built_in", Boolean),
    _required("status", Word(FleetStatus)),
    _required("supply", Json(Supply)),
)

instances = Table(
    "instances",
    metadata,
    _id(),
    _refers("fleet_id", "fleets"),
    _required("num", Integer),
    _required("name", String),
    _required("listing", Json(Listing)),
    _required("hostname", String),
    _required("division", Json(Division)),
    _required("created_at", Moment),
    _required("route", Json(tuple[Hop, ...])),
    Column("internal_ip", String),
    _required("status", Word(InstanceStatus)),
    Column("fingerprint", String),
    Column("hardware", Json(Hardware)),
    Column("diminished", Json(Hardware)),
    Column("fault", Text),
    _required("lost_attempts", Json(tuple[str, ...])),
    _required("is_drained", Boolean),
    Column("finished_at", Moment),
    Column("rental", Json(Rental)),
)

runs = Table(
    "runs",
    metadata,
    _id(),
    _refers("project_id", "projects"),
    _refers("user_id", "users"),
    _required("name", String),
    _required("spec", Json(RunSpec)),
    _required("submitted_at", Moment),
    _required("updated_at", Moment),
    _required("status", Word(RunStatus)),
    _required("tries", Integer),
    _required("failures", Integer),
    Column("due_at", Moment),
    Column("gives_up_at", Moment),
    _required("refusals", Json(tuple[Refusal, ...])),
    Column("refusals_end_at", Moment),
    _required("turned_down", Json(tuple[Refusal, ...])),
    _refers("fleet_id", "fleets", nullable=True),
    Column("reason", Word(RunReason)),
    Column("finished_at", Moment),
    _required("deleted", Boolean),
    Column("serving", Json(Serving)),
    Column("has_reserved", Boolean, nullable=False, server_default=false()),
    Column("was_preempted", Boolean, nullable=False, server_default=false()),
    Column("has_cleared_places", Boolean, nullable=False, server_default=false()),
    Column("cleared_hosts", Json(tuple[str, ...]), nullable=False, server_default="[]"),
    Column("sweep_id", String),
    Column("variables", Json(dict[str, str]), nullable=False, server_default="{}"),
    Column("awaits", Json(dict[str, str]), nullable=False, server_default="{}"),
    Column("fault", Text),
    Column("let_down_by", String),
    Index("runs_by_time", "submitted_at", "id"),
    Index("runs_by_project", "project_id", "submitted_at", "id"),
    Index("runs_by_user", "user_id", "project_id", "submitted_at", "id"),
    # With `runs_by_project` alone, the usual listing would step over every sweep's members.
    _partial("listed_runs", "project_id", "submitted_at", "id", where="sweep_id IS NULL"),
    _partial("members_by_sweep", "sweep_id", "status", where="sweep_id IS NOT NULL"),
    Index("runs_by_name", "project_id", "name", "submitted_at"),
    _partial("unfinished_runs", "project_id", "name", where="finished_at IS NULL", unique=True),
)

attempts = Table(
    "attempts",
    metadata,
    _id(),
    _refers("run_id", "runs"),
    _required("replica_num", Integer),
    _required("job_num", Integer),
    _required("try_num", Integer),
    _required("submitted_at", Moment),
    _required("status", Word(AttemptStatus)),
    Column("seat", Json(Seat)),
    _required("is_ready", Boolean),
    Column("started_at", Moment),
    Column("working_dir", Text),
    Column("finished_at", Moment),
    Column("reason", Word(AttemptReason)),
    Column("message", Text),
    Column("exit_status", Integer),
    Column("group", String),
    _required("deployment_num", Integer),
    Column("port", Integer),
    _required("health", Word(Health)),
    Index("attempts_by_run", "run_id", "try_num", "replica_num", "job_num", unique=True),
)

# The primary key is what makes booking a block twice impossible.
allocations = Table(
    "allocations",
    metadata,
    _refers("instance_id", "instances", key=True),
    Column("block", Integer, primary_key=True),
    _refers("attempt_id", "attempts"),
)

usages = Table(
    "usages",
    metadata,
    _refers("fleet_id", "fleets", key=True),
    _refers("user_id", "users", key=True),
    _required("at", Moment),
    _required("gpu_millis", BigInteger),
)

events = Table(
    "events",
    metadata,
    _id(),
    _refers("project_id", "projects", nullable=True),
    _required("recorded_at", Moment),
    _required("message", Text),
    _required("target_type", String),
    _required("target_id", String),
    _required("target_name", String),
    Column("run_id", String),
    Column("fleet_id", String),
    _refers("actor_id", "users", nullable=True),
    Index("events_by_time", "recorded_at", "id"),
    Index("events_by_run", "run_id"),
    Index("events_by_target", "target_id"),
    _partial("events_by_fleet", "fleet_id", where="fleet_id IS NOT NULL"),
)

TABLE_OF: dict[type, Table] = {
    User: users,
    Project: projects,
    Member: members,
    Repo: repos,
    Secret: secrets,
    Webhook: webhooks,
    Notice: notices,
    Volume: volumes,
    Fleet: fleets,
    Instance: instances,
    Run: runs,
    Attempt: attempts,
    Allocation: allocations,
    Event: events,
    Usage: usages,
}
