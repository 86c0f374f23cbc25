"""Routes for volumes."""

from fastapi import APIRouter, Response

from moorage.control import volumes
from moorage.server.api.context import Body, Names, TheCaller, TheControl, reply
from moorage.server.views.volumes import volume_view
from moorage.spec.volume import VolumeConfiguration
from moorage.wire import volumes as wire

router = APIRouter(prefix="/api/project/{project}/volumes")


class GetVolume(Body):
    name: str


class CreateVolume(Body):
    configuration: VolumeConfiguration


class DeleteVolumes(Body):
    names: Names


@router.post("/list", response_model=list[wire.Volume])
async def list_volumes(control: TheControl, caller: TheCaller) -> Response:
    known = control.state.volumes[caller.project.id]
    return reply([volume_view(known[name], control.state) for name in sorted(known)])


@router.post("/get", response_model=wire.Volume)
async def get_volume(body: GetVolume, control: TheControl, caller: TheCaller) -> Response:
    return reply(volume_view(volumes.find(control.state, caller, body.name), control.state))


@router.post("/create", response_model=wire.Volume)
async def create_volume(body: CreateVolume, control: TheControl, caller: TheCaller) -> Response:
    volume = await control.writer.write(volumes.create, caller, body.configuration)
    return reply(volume_view(volume, control.state))


@router.post("/delete")
async def delete_volumes(body: DeleteVolumes, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(volumes.delete, caller, body.names)
