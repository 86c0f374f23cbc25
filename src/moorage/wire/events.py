"""The record of what happened."""

from typing_extensions import TypedDict


class Target(TypedDict):
    type: str
    id: str
    name: str
    project_id: str
    project_name: str


class Event(TypedDict):
    id: str
    recorded_at: str
    message: str
    actor_user_id: str | None
    actor_user: str | None
    targets: list[Target]
