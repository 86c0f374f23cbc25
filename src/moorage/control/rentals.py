"""What becomes of an instance, as its cloud answers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from moorage.backends.provider import Machine, Phase, Scope
from moorage.control import instances, lifecycle
from moorage.control.events import record
from moorage.control.transaction import Transaction
from moorage.model.attempt import AttemptReason
from moorage.model.fleet import Hop, Instance
from moorage.model.refusal import Refusal
from moorage.model.rental import EndReason
from moorage.placement.upkeep import floor_of

Login = Callable[[Machine], Hop]


def seen(tx: Transaction, machines: Sequence[Machine], login: Login) -> None:
    for machine in machines:
        if instance := tx.state.rentals.get(machine.token):
            _take_in(tx, instance, machine, login)


def missed(tx: Transaction, instance_ids: Collection[str]) -> None:
    """The cloud has long not listed them. If one is there after all, the sweep ends it."""
    for instance_id in instance_ids:
        if instance := tx.state.rentals.get(instance_id):
            _lose(tx, instance, "The cloud no longer knows it.", was_interrupted=False)
            instances.finish(tx, tx.state.rentals[instance_id])


def stalled(tx: Transaction, instance_ids: Collection[str], fault: str | None) -> None:
    for instance in filter(None, map(tx.state.rentals.get, instance_ids)):
        tx.replace(instance, instance.with_rental(fault=fault))


def refused(tx: Transaction, instance_id: str, message: str, scope: Scope) -> None:
    """Its launch took no effect, so there is nothing to terminate."""
    instance = tx.state.rentals.get(instance_id)
    if instance and instance.rental and instance.rental.machine_id is None:
        _give_up(tx, instance, message, scope, EndReason.NO_OFFERS)
        instances.finish(tx, tx.state.rentals[instance_id])


def never_answered(tx: Transaction, instance_id: str, message: str) -> None:
    """That is most likely our settings' fault, which more machines would only make dearer."""
    instance = tx.state.rentals.get(instance_id)
    if instance and instance.is_booting:
        _give_up(tx, instance, message, Scope.CLOUD, EndReason.BOOT_TIMEOUT)


def _take_in(tx: Transaction, instance: Instance, machine: Machine, login: Login) -> None:
    assert instance.rental is not None
    known = instance
    if instance.rental.machine_id is None:
        record(tx, instance, f"Launched as {machine.id}")
        # If a crash lost the answer, it has been running since about then.
        known = known.with_rental(
            machine_id=machine.id, launched_at=instance.created_at, fault=None
        )
    if machine.address and not instance.route:
        known = replace(known, hostname=machine.address, route=(login(machine),))
    tx.replace(instance, replace(known, internal_ip=known.internal_ip or machine.private_address))

    if machine.phase is not Phase.ALIVE:
        cause = (
            "The cloud took its spot instance back"
            if machine.was_interrupted
            else "Its instance ended"
        )
        message = f"{cause}: {machine.reason}" if machine.reason else f"{cause}."
        _lose(tx, tx.state.rentals[instance.id], message, was_interrupted=machine.was_interrupted)
    if machine.phase is Phase.GONE:
        instances.finish(tx, tx.state.rentals[instance.id])


def _lose(tx: Transaction, instance: Instance, message: str, *, was_interrupted: bool) -> None:
    if instance.is_being_returned:
        return
    if instance.is_booting:
        _give_up(tx, instance, message, Scope.ZONE, EndReason.ERROR)
        return
    record(tx, instance, message)
    instances.retire(tx, instance, EndReason.UNREACHABLE)
    reason = AttemptReason.INTERRUPTED if was_interrupted else AttemptReason.UNREACHABLE
    for attempt in tx.state.attempts_on(instance.id):
        lifecycle.attempt_lost(tx, attempt.id, reason, message)


def _give_up(
    tx: Transaction, instance: Instance, message: str, scope: Scope, reason: EndReason
) -> None:
    """No job ever reached it, so each is placed again, without the place that failed."""
    if instance.is_being_returned:
        return
    place = dict(zip(Scope, instance.listing.places, strict=True))[scope]
    record(tx, instance, message)
    instances.retire(tx, instance, reason)
    while attempts := tx.state.attempts_on(instance.id):
        attempt = attempts[0]
        assert attempt.seat is not None
        tx.replace(attempt, replace(attempt, seat=replace(attempt.seat, refusing_place=place)))
        lifecycle.attempt_refused(tx, attempt.id, tx.clock.now(), message)
    if floor_of(fleet := tx.state.fleets[instance.fleet_id]):
        supply = replace(fleet.supply, refusals=(*fleet.supply.refusals, Refusal(place, message)))
        tx.replace(fleet, replace(fleet, supply=supply))
