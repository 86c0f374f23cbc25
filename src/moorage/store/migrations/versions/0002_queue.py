"""Fair share, reservations and preemption."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, DateTime, ForeignKey, String, Text, false

revision = "0002"
down_revision = "0001"


def _key(name: str, table: str) -> Column[str]:
    target = ForeignKey(f"{table}.id", deferrable=True, initially="DEFERRED")
    return Column(name, String, target, primary_key=True)


def upgrade() -> None:
    for name in ("has_reserved", "was_preempted", "has_cleared_places"):
        op.add_column("runs", Column(name, Boolean, nullable=False, server_default=false()))
    op.add_column("runs", Column("cleared_hosts", Text, nullable=False, server_default="[]"))
    op.create_table(
        "usages",
        _key("fleet_id", "fleets"),
        _key("user_id", "users"),
        Column("at", DateTime, nullable=False),
        Column("gpu_millis", BigInteger, nullable=False),
    )
