"""How instances come, change and go."""

from dataclasses import replace

from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.fleet import Fleet, FleetStatus, Instance, InstanceStatus
from moorage.model.hardware import Hardware
from moorage.model.units import cards, counted, gigabytes


def reached(tx: Transaction, instance_id: str, hardware: Hardware) -> None:
    if not (instance := tx.state.instances.get(instance_id)):
        return
    after = replace(instance, fault=None)
    # New hardware renumbers the blocks, which must not happen under a running job.
    if not tx.state.allocations_on(instance_id):
        after = replace(after, hardware=hardware)
    if instance.status is InstanceStatus.PROVISIONING:
        after = replace(after, status=InstanceStatus.READY)
    if after != instance:
        tx.replace(instance, after)
        record(tx, after, f"Ready: {_summary(hardware)}")


def not_reached(tx: Transaction, instance_id: str, fault: str) -> None:
    instance = tx.state.instances.get(instance_id)
    if instance and instance.fault != fault:
        tx.replace(instance, replace(instance, fault=fault))
        record(tx, instance, f"Unreachable: {fault}")


def free_blocks(tx: Transaction, instance_id: str, attempt_id: str) -> None:
    for allocation in tx.state.allocations_on(instance_id):
        if allocation.attempt_id == attempt_id:
            tx.remove(allocation)
    _finish_if_left(tx, tx.state.instances[instance_id])


def retire_fleet(tx: Transaction, fleet: Fleet) -> None:
    """Place nothing more in it. It goes when its last job has ended."""
    hosts = tx.state.hosts_of(fleet.id)
    tx.replace(fleet, replace(fleet, status=FleetStatus.TERMINATING))
    for host in hosts:
        leaving = replace(host.instance, status=InstanceStatus.TERMINATING)
        _finish_if_left(tx, tx.replace(host.instance, leaving))


def _finish_if_left(tx: Transaction, instance: Instance) -> None:
    if instance.status is not InstanceStatus.TERMINATING or tx.state.allocations_on(instance.id):
        return
    record(tx, instance, "Removed")
    gone = replace(instance, status=InstanceStatus.TERMINATED, finished_at=tx.clock.now())
    tx.replace(instance, gone)
    fleet = tx.state.fleets[instance.fleet_id]
    if fleet.status is FleetStatus.TERMINATING and not tx.state.inventory.pool(fleet.id).hosts:
        record(tx, fleet, "Deleted")
        tx.replace(fleet, replace(fleet, status=FleetStatus.TERMINATED))


def _summary(hardware: Hardware) -> str:
    gpus = cards(gpu.model for gpu in hardware.gpus) or "no GPU"
    return f"{counted(hardware.cpus, 'core')}, {gigabytes(hardware.memory_bytes)}, {gpus}"
