"""The route for the waiting runs."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from moorage.control import fleets
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.server.views.queue import queue_view
from moorage.wire.queue import Queue

router = APIRouter()


class GetQueue(Body):
    fleet: str | None = None
    limit: Annotated[int, Field(ge=0, le=10_000)] = 100
    """Of the runs of each fleet."""


@router.post("/api/project/{project}/queue/get", response_model=Queue)
async def get_queue(body: GetQueue, control: TheControl, caller: TheCaller) -> Response:
    fleet = None if body.fleet is None else fleets.find(control.state, caller, body.fleet)
    return reply(queue_view(control, caller.project.id, fleet, body.limit))
