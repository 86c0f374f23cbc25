"""The route for where every GPU is."""

from fastapi import APIRouter, Response

from moorage.model.fleet import BATCH_BACKENDS
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.server.views.capacity import capacity_view
from moorage.wire.capacity import Capacity

router = APIRouter()


class GetCapacity(Body):
    run_name: str | None = None
    """While that run waits, each node has a `fit`."""


@router.post("/api/project/{project}/capacity/get", response_model=Capacity)
async def get_capacity(body: GetCapacity, control: TheControl, caller: TheCaller) -> Response:
    await control.refresh_offers(caller.project.id, BATCH_BACKENDS)
    run = control.state.run_named(caller.project.id, body.run_name or "")
    tickets = control.state.queue.of_run(run.id) if run else ()
    return reply(capacity_view(control, caller.project.id, next(iter(tickets), None)))
