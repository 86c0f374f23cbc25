"""Volumes."""

from moorage.control import volumes
from moorage.control.state import State
from moorage.model.hardware import GIB
from moorage.model.volume import Volume, VolumeStatus
from moorage.wire import volumes as wire


def volume_view(volume: Volume, state: State) -> wire.Volume:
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
