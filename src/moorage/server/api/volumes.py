"""Routes for volumes."""

from fastapi import APIRouter, Response

from moorage.control import volumes
from moorage.control.state import State
from moorage.model.hardware import GIB
from moorage.model.volume import Volume, VolumeStatus
from moorage.server.api.context import Body, Names, TheCaller, TheControl, reply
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
    return reply([_view(known[name], control.state) for name in sorted(known)])


@router.post("/get", response_model=wire.Volume)
async def get_volume(body: GetVolume, control: TheControl, caller: TheCaller) -> Response:
    return reply(_view(volumes.find(control.state, caller, body.name), control.state))


@router.post("/create", response_model=wire.Volume)
async def create_volume(body: CreateVolume, control: TheControl, caller: TheCaller) -> Response:
    volume = await control.writer.write(volumes.create, caller, body.configuration)
    return reply(_view(volume, control.state))


@router.post("/delete")
async def delete_volumes(body: DeleteVolumes, control: TheControl, caller: TheCaller) -> None:
    await control.writer.write(volumes.delete, caller, body.names)


def _view(volume: Volume, state: State) -> wire.Volume:
    cluster = state.inventory.clusters.get(volume.configuration.region)
    is_deleting = volume.status is VolumeStatus.DELETING
    is_pending = is_deleting or volume.status is VolumeStatus.SUBMITTED
    fault = cluster.fault if cluster and is_pending else None
    size_gb = None if volume.size_bytes is None else -(-volume.size_bytes // GIB)
    data = wire.VolumeData(
        backend=volume.site.backend,
        volume_id=volume.backend_name,
        size_gb=size_gb,
        availability_zone=volume.site.zone or None,
    )
    return {
        "id": volume.id,
        "name": volume.name,
        "user": state.users[volume.user_id].name,
        "project_name": state.projects[volume.project_id].name,
        "configuration": volume.configuration.model_dump(mode="json"),
        "external": volume.is_adopted,
        "created_at": volume.created_at.isoformat(),
        "last_processed_at": volume.created_at.isoformat(),
        # dstack's client knows no status for a volume that is being deleted.
        "status": "provisioning" if is_deleting else volume.status,
        "status_message": volume.message
        or fault
        or ("It is being deleted." if is_deleting else None),
        "deleted": False,
        "volume_id": volume.backend_name or None,
        "provisioning_data": None if size_gb is None else data,
        "runs": volumes.users_of(state, volume),
    }
