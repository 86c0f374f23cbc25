"""The record of what happened, and who did it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Event:
    id: str
    project_id: str | None
    """None for what happens to a user outside any project."""
    recorded_at: datetime
    message: str
    target_type: str
    target_id: str
    target_name: str
    run_id: str | None = None
    fleet_id: str | None = None
    actor_id: str | None = None
    """None when the server acted by itself."""
