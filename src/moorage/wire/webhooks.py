"""A project's webhook. Its URL is never sent back."""

from typing_extensions import TypedDict

EVENTS = ("started", "finished", "failed", "preempted")


class Webhook(TypedDict):
    host: str
    events: list[str]
    delivered_at: str | None
    waiting: int
    fault: str | None
    """What the latest try met with, if it failed."""
    retry_at: str | None
    given_up: int


class Trial(TypedDict):
    delivered: bool
    message: str
