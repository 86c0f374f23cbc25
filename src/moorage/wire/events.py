"""The record of what happened."""

from typing_extensions import TypedDict


class Target(TypedDict):
    type: str
    id: str
    name: str
    project_id: str | None
    project_name: str | None
    is_project_deleted: bool | None


class Event(TypedDict):
    id: str
    recorded_at: str
    message: str
    actor_user_id: str | None
    actor_user: str | None
    is_actor_user_deleted: bool | None
    targets: list[Target]
