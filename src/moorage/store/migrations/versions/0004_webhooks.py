"""Webhooks, and the notices that wait for them."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, ForeignKey, Integer, String, Text

revision = "0004"
down_revision = "0003"


def _project() -> Column[str]:
    target = ForeignKey("projects.id", deferrable=True, initially="DEFERRED")
    return Column("project_id", String, target, nullable=False)


def upgrade() -> None:
    op.create_table(
        "webhooks",
        Column("id", String, primary_key=True),
        _project(),
        Column("sealed_url", Text, nullable=False),
        Column("host", String, nullable=False),
        Column("occasions", Text, nullable=False),
        Column("delivered_at", DateTime),
        Column("fault", Text),
        Column("failures", Integer, nullable=False),
        Column("retry_at", DateTime),
        Column("given_up", BigInteger, nullable=False),
    )
    op.create_index("webhooks_by_project", "webhooks", ["project_id"], unique=True)
    op.create_table(
        "notices",
        Column("id", String, primary_key=True),
        _project(),
        Column("num", BigInteger, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("body", Text, nullable=False),
    )
