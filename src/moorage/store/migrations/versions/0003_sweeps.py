"""Sweeps and pipelines."""

from alembic import op
from sqlalchemy import Column, String, Text, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", Column("sweep_id", String))
    for name in ("variables", "awaits"):
        op.add_column("runs", Column(name, Text, nullable=False, server_default="{}"))
    op.add_column("runs", Column("fault", Text))
    op.add_column("runs", Column("let_down_by", String))
    for name, columns, where in (
        ("listed_runs", ["project_id", "submitted_at", "id"], text("sweep_id IS NULL")),
        ("members_by_sweep", ["sweep_id", "status"], text("sweep_id IS NOT NULL")),
    ):
        op.create_index(name, "runs", columns, sqlite_where=where, postgresql_where=where)
