"""Fleets and their instances."""

from moorage.control.state import State
from moorage.model.fleet import Fleet, InstanceStatus
from moorage.placement.inventory import Host
from moorage.server.views.offers import backend_name, instance_type_view, price
from moorage.wire import fleets as wire


def fleet_view(fleet: Fleet, state: State) -> wire.Fleet:
    project_name = state.projects[fleet.project_id].name
    return {
        "id": fleet.id,
        "name": fleet.name,
        "project_name": project_name,
        "spec": {"configuration": fleet.configuration.model_dump(mode="json"), "profile": {}},
        "created_at": fleet.created_at.isoformat(),
        "status": fleet.status,
        "status_message": None,
        "instances": [_instance_view(h, fleet, project_name) for h in state.hosts_of(fleet.id)],
    }


def _instance_view(host: Host, fleet: Fleet, project_name: str) -> wire.Instance:
    instance = host.instance
    listing, shape, hardware = instance.listing, instance.shape, instance.hardware
    status: str = instance.status
    if instance.status is InstanceStatus.READY:
        status = "busy" if host.holders else "idle"
    gpu_fault = hardware.gpu_fault if hardware else None
    return {
        "id": instance.id,
        "project_name": project_name,
        "name": instance.name,
        "instance_num": instance.num,
        "fleet_id": fleet.id,
        "fleet_name": fleet.name,
        "status": status,
        "status_message": instance.fault or gpu_fault,
        "created": instance.created_at.isoformat(),
        "backend": backend_name(listing),
        "region": listing.region,
        "price": price(listing),
        "hostname": instance.hostname,
        "instance_type": instance_type_view(listing, shape.share(shape.blocks)) if shape else None,
        "gpu_driver": (
            {"vendor": hardware.gpus[0].model.vendor, "version": hardware.gpu_driver}
            if hardware and hardware.gpus and hardware.gpu_driver
            else None
        ),
        "unreachable": instance.fault is not None,
        "health_status": "warning" if gpu_fault else "healthy",
        "total_blocks": len(shape.blocks) if shape else None,
        "busy_blocks": len(host.holders),
        "runs": sorted({holder.run_name for holder in host.holders.values()}),
    }
