"""Routes for fleets."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Response
from pydantic import Field

from moorage.control import fleets
from moorage.control.errors import NotFound
from moorage.control.fleet_plan import plan_fleet
from moorage.model.run_spec import Envelope
from moorage.server.api.context import Body, Names, TheCaller, TheControl, reply
from moorage.server.views.fleets import fleet_plan_view, fleet_view
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.spec.scalars import Count
from moorage.wire import fleets as wire

router = APIRouter(prefix="/api/project/{project}/fleets")

Nums = Annotated[list[Count], Field(max_length=10_000)]


class GetFleet(Body):
    name: str | None = None
    id: UUID | None = None


class FleetSpec(Envelope):
    """Its `profile` says what instances to create, and an SSH fleet creates none."""

    configuration: FleetConfiguration


class GetPlan(Body):
    spec: FleetSpec


class SeenFleet(Envelope):
    spec: FleetSpec


class AcceptedPlan(Envelope):
    spec: FleetSpec
    current_resource: SeenFleet | None = None


class ApplyPlan(Body):
    plan: AcceptedPlan
    force: bool


class DeleteFleets(Body):
    names: Names


class DeleteInstances(Body):
    name: str
    instance_nums: Nums


class ChooseInstances(Body):
    name: str
    instance_nums: Nums | None = None
    """All if unset."""


@router.post("/list", response_model=list[wire.Fleet])
async def list_fleets(control: TheControl, caller: TheCaller) -> Response:
    known = control.state.fleets_of(caller.project.id)
    return reply([fleet_view(fleet, control.state) for fleet in known])


@router.post("/get", response_model=wire.Fleet)
async def get_fleet(body: GetFleet, control: TheControl, caller: TheCaller) -> Response:
    if body.id is None:
        return reply(fleet_view(fleets.find(control.state, caller, body.name or ""), control.state))
    fleet = control.state.fleets.get(str(body.id))
    if fleet is None or fleet.project_id != caller.project.id:
        raise NotFound(f"There is no fleet {body.id}.")
    return reply(fleet_view(fleet, control.state))


@router.post("/get_plan", response_model=wire.FleetPlan)
async def get_plan(body: GetPlan, control: TheControl, caller: TheCaller) -> Response:
    fleets.check_may_manage(control.state, caller)
    configuration = body.spec.configuration
    if configuration.nodes:
        await control.refresh_offers(caller.project.id, configuration.backends)
    plan = plan_fleet(control.state, caller, configuration, control.store.vault)
    return reply(fleet_plan_view(plan, caller, configuration, control))


@router.post("/apply", response_model=wire.Fleet)
async def apply_plan(body: ApplyPlan, control: TheControl, caller: TheCaller) -> Response:
    configuration, seen = body.plan.spec.configuration, body.plan.current_resource
    fleet = await control.writer.write(
        fleets.apply,
        caller,
        configuration,
        control.store.vault,
        seen=seen.spec.configuration if seen else None,
        force=body.force,
    )
    return reply(fleet_view(fleets.find(control.state, caller, fleet.name), control.state))


@router.post("/delete")
async def delete_fleets(body: DeleteFleets, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(fleets.delete, caller, body.names)


@router.post("/delete_instances")
async def delete_instances(body: DeleteInstances, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(fleets.delete_instances, caller, body.name, body.instance_nums)


@router.post("/drain")
async def drain(body: ChooseInstances, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(fleets.drain, caller, body.name, body.instance_nums)


@router.post("/resume")
async def resume(body: ChooseInstances, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(fleets.resume, caller, body.name, body.instance_nums)


@router.post("/trust")
async def trust(body: ChooseInstances, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(fleets.trust, caller, body.name, body.instance_nums)
