"""Routes that list fleets, instances and volumes across the caller's projects."""

from collections.abc import Sequence
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Response
from fastapi import Body as OptionalBody
from pydantic import Field

from moorage.server.api.context import Names, TheControl, TheUser, projects_of, reply
from moorage.server.api.paging import Paged
from moorage.server.views.fleets import fleet_view, instance_view
from moorage.server.views.volumes import volume_view
from moorage.wire.fleets import Fleet, Instance
from moorage.wire.volumes import Volume

router = APIRouter()


class ListInProjects(Paged):
    project_name: str | None = None


class ListInstances(Paged):
    project_names: Names | None = None
    fleet_ids: Annotated[list[UUID], Field(max_length=1000)] | None = None


InProjects = Annotated[ListInProjects, OptionalBody(default_factory=ListInProjects)]


@router.post("/api/fleets/list", response_model=list[Fleet])
async def list_all_fleets(body: InProjects, control: TheControl, user: TheUser) -> Response:
    projects = projects_of(user, control, only=body.project_name)
    fleets = (fleet for project in projects for fleet in control.state.fleets_of(project.id))
    return reply([fleet_view(fleet, control.state) for fleet in body.page_of(fleets)])


@router.post("/api/instances/list", response_model=list[Instance])
async def list_all_instances(
    body: Annotated[ListInstances, OptionalBody(default_factory=ListInstances)],
    control: TheControl,
    user: TheUser,
) -> Response:
    state = control.state
    names: Sequence[str | None] = (None,) if body.project_names is None else body.project_names
    projects = {each.id for name in names for each in projects_of(user, control, only=name)}
    hosts = {
        host.instance.id: host
        for project_id in projects
        for fleet in state.fleets_of(project_id)
        if body.fleet_ids is None or UUID(fleet.id) in body.fleet_ids
        for host in state.hosts_of(fleet.id)
    }
    page = body.page_of(host.instance for host in hosts.values())
    return reply([instance_view(hosts[instance.id], state) for instance in page])


@router.post("/api/volumes/list", response_model=list[Volume])
async def list_all_volumes(body: InProjects, control: TheControl, user: TheUser) -> Response:
    projects = projects_of(user, control, only=body.project_name)
    volumes = (each for project in projects for each in control.state.volumes[project.id].values())
    return reply([volume_view(volume, control.state) for volume in body.page_of(volumes)])
