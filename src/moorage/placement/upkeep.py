"""What a fleet in a cloud should launch and give back, whatever its runs ask."""

from collections.abc import Container, Iterator
from datetime import datetime

from moorage.model.cloud import MachineSize
from moorage.model.fleet import Fleet, Instance
from moorage.model.rental import EndReason
from moorage.placement.cloud_search import is_within
from moorage.placement.cloud_survey import CloudSurvey
from moorage.placement.fit import disk_satisfies, filtered_out
from moorage.placement.inventory import Condition, Host, Inventory, Pool
from moorage.placement.request import Need, Request, filters_of
from moorage.spec.resources import Resources

_ANYTHING = Resources.model_validate({"cpu": "0..", "memory": "0..", "disk": None})


def staying(pool: Pool) -> list[Host]:
    hosts = (host for host in pool.hosts.values() if host.instance.rental)
    return [host for host in hosts if host.condition is not Condition.LEAVING]


def floor_of(fleet: Fleet) -> int:
    nodes = fleet.configuration.nodes
    return 0 if nodes is None else nodes.target if fleet.supply.is_filling else nodes.min


def surplus(
    pool: Pool, kept: Container[str], now: datetime
) -> Iterator[tuple[Instance, EndReason]]:
    """Idle instances to terminate. Those that are `kept` for a waiting run don't expire."""
    hosts = staying(pool)
    left, spare = len(hosts), []
    for host in (host for host in hosts if not host.holders):
        if host.defect or not suits_fleet(host.instance, pool.fleet):
            left -= 1
            yield host.instance, EndReason.ERROR if host.defect else EndReason.MISMATCH
        else:
            spare.append(host.instance)
    for instance in sorted(spare, key=lambda each: (-each.listing.price_microdollars, -each.num)):
        expires_at = instance.rental.expires_at if instance.rental else None
        is_over = pool.ceiling is not None and left > pool.ceiling
        has_expired = expires_at is not None and expires_at <= now and instance.id not in kept
        if is_over or (has_expired and left > floor_of(pool.fleet)):
            left -= 1
            yield instance, EndReason.CEILING if is_over else EndReason.IDLE


def suits_fleet(instance: Instance, fleet: Fleet) -> bool:
    configuration, has = fleet.configuration, instance.hardware
    assert has is not None
    if filtered_out(instance.listing, filters_of(configuration)):
        return False
    size = MachineSize.of(has)
    bounds = configuration.resources or _ANYTHING
    has_disk = disk_satisfies(has.disk_bytes, bounds)
    return instance.division == configuration.blocks and has_disk and is_within(size, bounds)


def own_request(fleet: Fleet) -> Request:
    """For one instance, which has the usual size unless the fleet states another."""
    need = Need(_ANYTHING if fleet.configuration.resources else Resources(), has_image=True)
    return Request(fleet.project_id, (need,), (0,), refusals=fleet.supply.refusals)


def own_surveys(inventory: Inventory, pool: Pool) -> list[CloudSurvey]:
    request = own_request(pool.fleet)
    clouds = inventory.backends_of(request.project_id).clouds
    return [CloudSurvey(cloud, pool, request) for cloud in clouds.values()]
