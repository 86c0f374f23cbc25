"""Where a project hears of its runs, and what it has yet to hear."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Occasion(StrEnum):
    STARTED = "started"
    FINISHED = "finished"
    FAILED = "failed"
    PREEMPTED = "preempted"


@dataclass(frozen=True, slots=True)
class Webhook:
    id: str
    project_id: str
    sealed_url: str
    host: str
    """All of the URL that may be shown."""
    occasions: tuple[Occasion, ...]
    delivered_at: datetime | None = None
    fault: str | None = None
    """What the latest try met with, if it failed."""
    failures: int = 0
    """Tries in a row that failed, since a notice was last delivered or given up on."""
    retry_at: datetime | None = None
    given_up: int = 0
    """How many notices, since it was last set."""


@dataclass(frozen=True, slots=True)
class Notice:
    id: str
    project_id: str
    num: int
    """Its order in the outbox. Times would not do, since a clock can be set back."""
    created_at: datetime
    body: str
    """The JSON, which is the same in each try."""
