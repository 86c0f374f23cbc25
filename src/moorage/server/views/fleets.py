"""Fleets and their instances."""

from moorage.control.control import Control
from moorage.control.fleet_plan import FleetPlan, without_private_keys
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.model.fitness import cluster_address
from moorage.model.fleet import Fleet, InstanceStatus
from moorage.model.units import sentence_case
from moorage.placement.backends import Backends
from moorage.placement.inventory import Host
from moorage.placement.listing import Offers
from moorage.placement.offers import own_offers
from moorage.server.views.offers import (
    backend_name,
    cloud_notes,
    dearest,
    instance_type_view,
    offers_view,
    price,
)
from moorage.spec.fleet import Fleet as FleetConfiguration
from moorage.wire import fleets as wire

_LOCAL_STEPS_BACK = (
    'From then on, fleet "local" serves only runs that name it, as with --fleet local.'
)


def fleet_view(fleet: Fleet, state: State) -> wire.Fleet:
    return {
        "id": fleet.id,
        "name": fleet.name,
        "project_name": state.projects[fleet.project_id].name,
        "spec": _spec_view(fleet.configuration),
        "created_at": fleet.created_at.isoformat(),
        "status": fleet.status,
        "status_message": trouble_of(fleet, state),
        "instances": [instance_view(host, state) for host in state.hosts_of(fleet.id)],
    }


def trouble_of(fleet: Fleet, state: State) -> str | None:
    if not fleet.is_elastic:
        return None
    backends = state.inventory.backends_of(fleet.project_id)
    faults = (
        f"{each.backend}: {each.fault}"
        for each in backends.clouds.values()
        if each.fault and _may_use(fleet.configuration, each.backend)
    )
    troubles = (fleet.supply.trouble, *faults, _cluster_trouble(fleet.configuration, backends))
    return " ".join(filter(None, troubles)) or None


def _may_use(fleet: FleetConfiguration, backend: str) -> bool:
    return fleet.backends is None or backend in fleet.backends


def _cluster_trouble(fleet: FleetConfiguration, backends: Backends) -> str | None:
    clusters = (each for each in backends.clusters.values() if _may_use(fleet, each.backend))
    troubles = (
        f"{sentence_case(cluster.name)}: {trouble}"
        for cluster in clusters
        if (trouble := cluster.fault or cluster.limitation)
    )
    return " ".join(troubles) or None


def fleet_plan_view(
    plan: FleetPlan, caller: Caller, configuration: FleetConfiguration, control: Control
) -> wire.FleetPlan:
    state, project_id = control.state, caller.project.id
    offers = Offers((), 0, None)
    notes: list[str | None] = []
    if configuration.ssh_config is None:
        offers, shortfall = own_offers(state.inventory, project_id, configuration)
        notes.append(_cluster_trouble(configuration, state.inventory.backends_of(project_id)))
        notes += [*cloud_notes(control, project_id, configuration.backends), shortfall]
    if plan.demotes_local:
        notes.append(_LOCAL_STEPS_BACK)
    return {
        "project_name": caller.project.name,
        "user": caller.user.name,
        # dstack's client applies the spec that it gets back, so this one keeps the keys it sent.
        "spec": _spec_view(configuration),
        "effective_spec": _spec_view(without_private_keys(configuration)),
        "current_resource": fleet_view(plan.current, state) if plan.current else None,
        "offers": offers_view(offers),
        "total_offers": offers.total,
        "max_offer_price": dearest(offers),
        "action": "update" if plan.current else "create",
        "changes": list(plan.changes),
        "notes": [note for note in notes if note],
    }


def _spec_view(configuration: FleetConfiguration) -> wire.FleetSpec:
    return {"configuration": configuration.model_dump(mode="json"), "profile": {}}


def instance_view(host: Host, state: State) -> wire.Instance:
    instance, fleet = host.instance, state.fleets[host.instance.fleet_id]
    listing, shape, hardware = instance.listing, instance.shape, instance.hardware
    status: str = instance.status
    rental = instance.rental
    is_unreachable = instance.fault is not None and not instance.is_booting
    if instance.status is InstanceStatus.READY or (is_unreachable and host.holders):
        status = "busy" if host.holders else "idle"
    gpu_fault = hardware.gpu_fault if hardware else None
    return {
        "id": instance.id,
        "project_name": state.projects[fleet.project_id].name,
        "name": instance.name,
        "instance_num": instance.num,
        "fleet_id": fleet.id,
        "fleet_name": fleet.name,
        "status": status,
        "status_message": (rental and rental.fault)
        or (instance.fault if is_unreachable else None)
        or host.defect
        or gpu_fault,
        "created": instance.created_at.isoformat(),
        "backend": backend_name(listing),
        "region": listing.region,
        "availability_zone": listing.zone or None,
        "termination_reason": rental.end_reason if rental else None,
        "price": price(listing),
        "hostname": instance.hostname,
        "instance_type": instance_type_view(listing, shape.share(shape.blocks)) if shape else None,
        "gpu_driver": (
            {"vendor": hardware.gpus[0].model.vendor, "version": hardware.gpu_driver}
            if hardware and hardware.gpus and hardware.gpu_driver
            else None
        ),
        "unreachable": is_unreachable,
        "health_status": "failure" if host.defect else "warning" if gpu_fault else "healthy",
        "total_blocks": len(shape.blocks) if shape else None,
        "busy_blocks": len(host.holders),
        "internal_ip": None if fleet.built_in else cluster_address(instance, fleet),
        "drained": instance.is_drained,
        "runs": sorted({holder.run_name for holder in host.holders.values()}),
    }
