"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Integer,
    String,
    Text,
    text,
)

revision = "0001"
down_revision = None


def _id() -> Column[str]:
    return Column("id", String, primary_key=True)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _refers(name: str, table: str, *, nullable: bool = False, key: bool = False) -> Column[str]:
    target = ForeignKey(f"{table}.id", deferrable=True, initially="DEFERRED")
    return Column(name, String, target, nullable=nullable, primary_key=key)


def upgrade() -> None:
    op.create_table(
        "installation", _id(), _required("epoch", BigInteger), _required("commits", BigInteger)
    )
    op.create_table(
        "users",
        _id(),
        _required("name", String),
        Column("token_hash", String, unique=True),
        _required("is_admin", Boolean),
        _required("created_at", DateTime),
        _required("token_issued_at", DateTime),
        Column("email", String),
        _required("is_active", Boolean),
        Column("startup_token_hash", String),
        Column("deleted_at", DateTime),
    )
    op.create_table(
        "projects",
        _id(),
        _required("name", String),
        _refers("owner_id", "users"),
        _required("created_at", DateTime),
        _required("is_public", Boolean),
        Column("deleted_at", DateTime),
    )
    op.create_table(
        "members",
        _refers("project_id", "projects", key=True),
        _refers("user_id", "users", key=True),
        _required("role", String),
    )
    op.create_table(
        "repos",
        _refers("project_id", "projects", key=True),
        _refers("user_id", "users", key=True),
        Column("repo_id", String, primary_key=True),
        _required("repo_type", String),
        _required("name", String),
        Column("sealed_access", Text),
    )
    op.create_table(
        "secrets",
        _id(),
        _refers("project_id", "projects"),
        _required("name", String),
        _required("sealed_value", Text),
    )
    op.create_table(
        "volumes",
        _id(),
        _refers("project_id", "projects"),
        _refers("user_id", "users"),
        _required("name", String),
        _required("configuration", Text),
        _required("created_at", DateTime),
        _required("status", String),
        Column("message", Text),
        Column("size_bytes", BigInteger),
        Column("last_used_at", DateTime),
        Column("disk", Text),
    )
    op.create_table(
        "fleets",
        _id(),
        _refers("project_id", "projects"),
        _required("name", String),
        _required("configuration", Text),
        _required("created_at", DateTime),
        _required("built_in", Boolean),
        _required("status", String),
        _required("supply", Text),
    )
    op.create_table(
        "instances",
        _id(),
        _refers("fleet_id", "fleets"),
        _required("num", Integer),
        _required("name", String),
        _required("listing", Text),
        _required("hostname", String),
        _required("division", Text),
        _required("created_at", DateTime),
        _required("route", Text),
        Column("internal_ip", String),
        _required("status", String),
        Column("fingerprint", String),
        Column("hardware", Text),
        Column("diminished", Text),
        Column("fault", Text),
        _required("lost_attempts", Text),
        _required("is_drained", Boolean),
        Column("finished_at", DateTime),
        Column("rental", Text),
    )
    op.create_table(
        "runs",
        _id(),
        _refers("project_id", "projects"),
        _refers("user_id", "users"),
        _required("name", String),
        _required("spec", Text),
        _required("submitted_at", DateTime),
        _required("updated_at", DateTime),
        _required("status", String),
        _required("tries", Integer),
        _required("failures", Integer),
        Column("due_at", DateTime),
        Column("gives_up_at", DateTime),
        _required("refusals", Text),
        Column("refusals_end_at", DateTime),
        _required("turned_down", Text),
        _refers("fleet_id", "fleets", nullable=True),
        Column("reason", String),
        Column("finished_at", DateTime),
        _required("deleted", Boolean),
        Column("serving", Text),
    )
    op.create_table(
        "attempts",
        _id(),
        _refers("run_id", "runs"),
        _required("replica_num", Integer),
        _required("job_num", Integer),
        _required("try_num", Integer),
        _required("submitted_at", DateTime),
        _required("status", String),
        Column("seat", Text),
        _required("is_ready", Boolean),
        Column("started_at", DateTime),
        Column("working_dir", Text),
        Column("finished_at", DateTime),
        Column("reason", String),
        Column("message", Text),
        Column("exit_status", Integer),
        Column("group", String),
        _required("deployment_num", Integer),
        Column("port", Integer),
        _required("health", String),
    )
    op.create_table(
        "allocations",
        _refers("instance_id", "instances", key=True),
        Column("block", Integer, primary_key=True),
        _refers("attempt_id", "attempts"),
    )
    op.create_table(
        "events",
        _id(),
        _refers("project_id", "projects", nullable=True),
        _required("recorded_at", DateTime),
        _required("message", Text),
        _required("target_type", String),
        _required("target_id", String),
        _required("target_name", String),
        Column("run_id", String),
        Column("fleet_id", String),
        _refers("actor_id", "users", nullable=True),
    )

    unfinished, living = text("finished_at IS NULL"), text("deleted_at IS NULL")
    for table in ("users", "projects"):
        op.create_index(
            f"{table}_by_name",
            table,
            ["name"],
            unique=True,
            sqlite_where=living,
            postgresql_where=living,
        )
    op.create_index("secrets_by_name", "secrets", ["project_id", "name"], unique=True)
    op.create_index("volumes_by_name", "volumes", ["project_id", "name"], unique=True)
    op.create_index("runs_by_time", "runs", ["submitted_at", "id"])
    op.create_index("runs_by_name", "runs", ["project_id", "name", "submitted_at"])
    op.create_index(
        "unfinished_runs",
        "runs",
        ["project_id", "name"],
        unique=True,
        sqlite_where=unfinished,
        postgresql_where=unfinished,
    )
    attempt_key = ["run_id", "try_num", "replica_num", "job_num"]
    op.create_index("attempts_by_run", "attempts", attempt_key, unique=True)
    op.create_index("events_by_time", "events", ["recorded_at", "id"])
    op.create_index("events_by_run", "events", ["run_id"])
