"""Ours: the waiting runs, and each user's share."""

from typing import Literal

from typing_extensions import TypedDict

Verdict = Literal["releasing", "busy", "never"]


class Place(TypedDict):
    """Both are None unless the run waits."""

    position: int | None
    """From 1, among the runs that wait for the same fleet."""
    estimated_start: str | None
    """If every run uses its whole `max_duration`, and no other comes before it."""


class Waiting(Place):
    run_id: str
    run_name: str
    user: str
    fleet: str | None
    """None if no fleet could hold it."""
    priority: int
    gpus: int
    """The least that it asks for, in all."""
    max_duration: int | None
    submitted_at: str
    verdict: Verdict
    reason: str
    is_reserved: bool
    """It keeps the room that comes free."""


class Share(TypedDict):
    fleet: str
    user: str
    gpus: int
    """Held now."""
    max_gpus: int | None
    waiting: int
    gpu_hours: float
    """Halved for every `half_life` of their age."""
    share: float
    """Of all users' `gpu_hours` in the fleet, from 0 to 1."""


class Queue(TypedDict):
    runs: list[Waiting]
    """By fleet, then in order. Those that wait in a cluster's own queue have no position."""
    total: int
    shares: list[Share]
    """By fleet, then from the least used, who goes first."""
