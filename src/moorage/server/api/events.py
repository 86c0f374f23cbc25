"""The route for events."""

from collections.abc import Collection, Iterator
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Response
from fastapi import Body as OptionalBody
from pydantic import Field

from moorage.control.state import State
from moorage.model.event import Event
from moorage.server.api.context import Body, TheControl, TheUser, Time, projects_of, reply
from moorage.store import queries
from moorage.store.queries import Page
from moorage.wire import events as wire

router = APIRouter()

Ids = Annotated[list[UUID | None], Field(max_length=100)] | None


class ListEvents(Body):
    project_name: str | None = None
    target_projects: Ids = None
    target_users: Ids = None
    target_fleets: Ids = None
    target_instances: Ids = None
    target_runs: Ids = None
    target_jobs: Ids = None
    target_volumes: Ids = None
    target_gateways: Ids = None
    target_secrets: Ids = None
    within_projects: Ids = None
    within_fleets: Ids = None
    within_runs: Ids = None
    within_gateways: Ids = None
    actors: Ids = None
    """Null among them stands for the server itself."""
    include_target_types: Annotated[list[str], Field(max_length=100)] | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    ascending: bool = False
    prev_recorded_at: Time | None = None
    prev_id: UUID | None = None

    def filters(self) -> Iterator[tuple[str, Collection[str | None]]]:
        for name, values in self:
            if isinstance(values, list):
                column = _COLUMNS.get(name, "target_id")
                yield column, [value and str(value) for value in values]


_COLUMNS = {
    "within_projects": "project_id",
    "within_fleets": "fleet_id",
    "within_runs": "run_id",
    "actors": "actor_id",
    "include_target_types": "target_type",
}


@router.post("/api/events/list", response_model=list[wire.Event])
async def list_events(
    control: TheControl,
    user: TheUser,
    body: Annotated[ListEvents, OptionalBody(default_factory=ListEvents)],
) -> Response:
    projects = projects_of(user, control, only=body.project_name, past=True)
    # What happens to users outside any project is for global admins.
    outside = [None] if user.is_admin and body.project_name is None else []
    visible = ("project_id", [*(project.id for project in projects), *outside])
    after_id = str(body.prev_id) if body.prev_id else None
    page = Page(body.limit, body.ascending, body.prev_recorded_at, after_id)
    read = control.store.database.read
    events = await read(queries.list_events, page, [visible, *body.filters()])
    return reply([_event_view(event, control.state) for event in events])


def _event_view(event: Event, state: State) -> wire.Event:
    project = state.projects[event.project_id] if event.project_id else None
    actor = state.users[event.actor_id] if event.actor_id else None
    target = wire.Target(
        type=event.target_type,
        id=event.target_id,
        name=event.target_name,
        project_id=event.project_id,
        project_name=project.name if project else None,
        is_project_deleted=bool(project.deleted_at) if project else None,
    )
    return {
        "id": event.id,
        "recorded_at": event.recorded_at.isoformat(),
        "message": event.message,
        "actor_user_id": event.actor_id,
        "actor_user": actor.name if actor else None,
        "is_actor_user_deleted": bool(actor.deleted_at) if actor else None,
        "targets": [target],
    }
