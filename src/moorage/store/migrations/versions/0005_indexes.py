"""Indexes that keep listings fast with a long history."""

from alembic import op
from sqlalchemy import text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("runs_by_project", "runs", ["project_id", "submitted_at", "id"])
    op.create_index("runs_by_user", "runs", ["user_id", "project_id", "submitted_at", "id"])
    op.create_index("events_by_target", "events", ["target_id"])
    some = text("fleet_id IS NOT NULL")
    op.create_index(
        "events_by_fleet", "events", ["fleet_id"], sqlite_where=some, postgresql_where=some
    )
