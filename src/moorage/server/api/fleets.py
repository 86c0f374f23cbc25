"""Routes for fleets."""

from uuid import UUID

from fastapi import APIRouter, Response

from moorage.control.errors import NotFound
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.server.views.fleets import fleet_view
from moorage.spec.errors import did_you_mean, show
from moorage.wire import fleets as wire

router = APIRouter(prefix="/api/project/{project}/fleets")


class GetFleet(Body):
    name: str | None = None
    id: UUID | None = None


@router.post("/list", response_model=list[wire.Fleet])
async def list_fleets(control: TheControl, caller: TheCaller) -> Response:
    fleets = control.state.fleets_of(caller.project.id)
    return reply([fleet_view(fleet, control.state) for fleet in fleets])


@router.post("/get", response_model=wire.Fleet)
async def get_fleet(body: GetFleet, control: TheControl, caller: TheCaller) -> Response:
    fleets = control.state.fleets_of(caller.project.id)
    for fleet in fleets:
        if fleet.id == str(body.id) or fleet.name == body.name:
            return reply(fleet_view(fleet, control.state))
    wanted = str(body.id or body.name or "")
    advice = did_you_mean(wanted, (fleet.name for fleet in fleets))
    raise NotFound(f"There is no fleet {show(wanted)}.{advice}")
