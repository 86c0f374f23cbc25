"""How instances come, change and go."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.fitness import defect
from moorage.model.fleet import Fleet, FleetStatus, Instance, InstanceStatus
from moorage.model.gang import is_behind_gate
from moorage.model.hardware import Hardware
from moorage.model.rental import EndReason, Rental
from moorage.model.units import cards, counted, dollars, gigabytes
from moorage.spec.profiles import OfferFields


def claim_machine(tx: Transaction, tried: Instance, fingerprint: str) -> str | None:
    """Returns, in words, the other instance that has this machine already, if one does."""
    owner = tx.state.instance_on(fingerprint)
    if owner is None and (instance := _if_same_route(tx, tried)):
        tx.replace(instance, replace(instance, fingerprint=fingerprint))
    if owner is None or owner.id == tried.id:
        return None
    ours = tx.state.fleets.get(tried.fleet_id)
    if ours and ours.project_id == tx.state.fleets[owner.fleet_id].project_id:
        return f"instance {owner.name} ({owner.hostname})"
    return "an instance of another project"


def reached(tx: Transaction, tried: Instance, hardware: Hardware, host_keys: Sequence[str]) -> None:
    if not (instance := _if_same_route(tx, tried)):
        return
    shown = zip(instance.route, host_keys, strict=True)
    route = tuple(replace(hop, host_key=host_key) for hop, host_key in shown)
    is_new = instance.status is InstanceStatus.PROVISIONING
    status = InstanceStatus.READY if is_new else instance.status
    tx.replace(
        instance, replace(instance, route=route, status=status, fault=None, lost_attempts=())
    )
    if instance.hardware is None or instance.fault or instance.is_booting:
        record(tx, instance, f"Reached: {_summary(hardware)}")
    described(tx, instance.id, hardware)
    if instance.is_booting:
        _booted(tx, tx.state.instances[instance.id])


def _booted(tx: Transaction, instance: Instance) -> None:
    tx.replace(instance, instance.with_rental(last_used_at=tx.clock.now()))
    for attempt in tx.state.attempts_on(instance.id):
        assert attempt.seat is not None
        seat = replace(attempt.seat, hostname=instance.hostname, internal_ip=instance.internal_ip)
        tx.replace(attempt, replace(attempt, seat=seat))
        run = tx.state.runs[attempt.run_id]
        tx.replace(run, replace(run, updated_at=tx.clock.now()))


def rent(tx: Transaction, planned: Instance, for_run: OfferFields | None) -> Instance:
    """Commit to launching an instance that placement has asked for."""
    fleet = tx.state.fleets[planned.fleet_id]
    own, theirs = fleet.configuration, for_run or OfferFields()
    rental = Rental(
        is_for_run=bool(for_run),
        run_idle_duration=theirs.idle_duration,
        tags={**(theirs.tags or {}), **(own.tags or {})},
        group=fleet.id if own.placement == "cluster" else None,
    ).under(own.idle_duration)
    num = next(tx.state.inventory.pool(fleet.id).free_nums())
    instance = replace(planned, id=tx.clock.new_id(), name=f"{fleet.name}-{num}", num=num)
    instance = tx.add(replace(instance, created_at=tx.clock.now(), rental=rental))
    listing = instance.listing
    record(
        tx,
        instance,
        f"Launching {listing.places[0]}, at {dollars(listing.price_microdollars)} an hour",
    )
    return instance


def described(tx: Transaction, instance_id: str, hardware: Hardware) -> None:
    if instance := tx.state.instances.get(instance_id):
        is_busy = bool(tx.state.allocations_on(instance_id))
        after = tx.replace(instance, instance.described(hardware, is_busy=is_busy))
        fleet = tx.state.fleets[instance.fleet_id]
        if (unfit := defect(after, fleet)) != defect(instance, fleet):
            record(tx, after, f"Takes no jobs: {unfit}" if unfit else "Takes jobs again")


def not_reached(tx: Transaction, tried: Instance, fault: str) -> None:
    instance = _if_same_route(tx, tried)
    if instance and instance.fault != fault:
        tx.replace(instance, replace(instance, fault=fault))
        if not instance.is_booting:
            record(tx, instance, f"Unreachable: {fault}")
        _doubt_readiness(tx, instance)


def doubt_all(tx: Transaction) -> None:
    """A server that starts knows nothing of its hosts' health until it has reached them."""
    for instance in list(tx.state.instances.values()):
        if instance.fault is None and not instance.is_on_cluster:
            tx.replace(instance, instance.to_try_again())
        _doubt_readiness(tx, instance)


def _doubt_readiness(tx: Transaction, instance: Instance) -> None:
    """Keep a gate shut until this host has said again that its node is ready."""
    for attempt in tx.state.attempts_on(instance.id):
        if attempt.is_ready and is_behind_gate(tx.state.gang_of(attempt)):
            tx.replace(attempt, replace(attempt, is_ready=False))


def _if_same_route(tx: Transaction, tried: Instance) -> Instance | None:
    """What came of a login that has since been changed is of no interest."""
    instance = tx.state.instances.get(tried.id)
    return instance if instance and instance.route == tried.route else None


def free_blocks(tx: Transaction, instance_id: str, attempt_id: str) -> None:
    for allocation in tx.state.allocations_on(instance_id):
        if allocation.attempt_id == attempt_id:
            tx.remove(allocation)
    instance = tx.state.instances[instance_id]
    if instance.rental and not instance.is_booting:
        instance = tx.replace(instance, instance.with_rental(last_used_at=tx.clock.now()))
    (retire if instance.is_on_cluster else _finish_if_left)(tx, instance)


def retire_fleet(tx: Transaction, fleet: Fleet) -> None:
    """Place nothing more in it. It goes when its last job has ended."""
    hosts = tx.state.hosts_of(fleet.id)
    tx.replace(fleet, replace(fleet, status=FleetStatus.TERMINATING))
    for host in hosts:
        retire(tx, host.instance)
    _finish_if_empty(tx, fleet.id)


def retire(tx: Transaction, instance: Instance, reason: EndReason = EndReason.DELETED) -> None:
    leaving = replace(instance, status=InstanceStatus.TERMINATING)
    if instance.rental and not instance.is_being_returned:
        leaving = replace(leaving.with_rental(end_reason=reason), fault=None)
        record(tx, instance, f"Terminating: {reason}")
    _finish_if_left(tx, tx.replace(instance, leaving))


def _finish_if_left(tx: Transaction, instance: Instance) -> None:
    """A rented one stays until its cloud has confirmed its end."""
    is_leaving = instance.status is InstanceStatus.TERMINATING and instance.rental is None
    if is_leaving and not tx.state.allocations_on(instance.id):
        finish(tx, instance)


def finish(tx: Transaction, instance: Instance) -> None:
    record(tx, instance, "Removed")
    gone = replace(instance, status=InstanceStatus.TERMINATED, finished_at=tx.clock.now())
    tx.replace(instance, replace(gone, route=()))
    _finish_if_empty(tx, instance.fleet_id)


def _finish_if_empty(tx: Transaction, fleet_id: str) -> None:
    fleet = tx.state.fleets.get(fleet_id)
    is_leaving = fleet is not None and fleet.status is FleetStatus.TERMINATING
    if fleet and is_leaving and not tx.state.inventory.pool(fleet_id).hosts:
        record(tx, fleet, "Deleted")
        tx.replace(fleet, replace(fleet, status=FleetStatus.TERMINATED))


def _summary(hardware: Hardware) -> str:
    gpus = cards(gpu.model for gpu in hardware.gpus) or "no GPU"
    return f"{counted(hardware.cpus, 'core')}, {gigabytes(hardware.memory_bytes)}, {gpus}"
