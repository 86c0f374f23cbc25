"""Keeping each cloud fleet between its bounds, and deleting what has long been unused."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from moorage.control import instances, volumes
from moorage.control.events import record
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.fleet import Fleet, FleetStatus
from moorage.model.rental import EndReason, Supply
from moorage.model.retry import retry_policy
from moorage.model.units import moment
from moorage.model.volume import Volume, VolumeStatus
from moorage.placement.cloud_survey import CloudFinding, CloudHoldup
from moorage.placement.cycle import Cycle
from moorage.placement.explain_clouds import cloud_lines
from moorage.placement.upkeep import floor_of, own_surveys, staying, surplus

_WAITS_MINUTES = (1, 2, 5, 10, 30)
_MOST_ROUNDS = 15
_PASSING = (CloudHoldup.NOT_YET_SEEN, CloudHoldup.ZONE_IN_DOUBT)


def keep_up(tx: Transaction, cycle: Cycle, now: datetime) -> None:
    """It comes after the waiting runs, which have the first claim on idle instances and on room."""
    state = tx.state
    for instance in filter(None, map(state.rentals.get, cycle.displaced)):
        instances.retire(tx, instance, EndReason.CEILING)
    for fleet in _cloud_fleets(state):
        for instance, reason in list(surplus(state.inventory.pool(fleet.id), cycle.kept, now)):
            instances.retire(tx, instance, reason)
        if state.inventory.backends_of(fleet.project_id).clouds and fleet.id not in cycle.kept:
            _replenish(tx, fleet, now)
    for volume, expires_at in list(_expiring_volumes(state)):
        if expires_at <= now and not volumes.users_of(state, volume):
            volumes.retire(tx, volume, "Unused for its `auto_cleanup_duration`")


def next_upkeep(state: State, now: datetime) -> datetime | None:
    """What is overdue and still here is waiting for a commit, and not for the clock."""
    times = [
        *(each.rental.expires_at for each in state.rentals.values() if each.rental),
        *(fleet.supply.retry_at for fleet in _cloud_fleets(state)),
        *(expires_at for _, expires_at in _expiring_volumes(state)),
    ]
    return min((time for time in times if time and time > now), default=None)


def _cloud_fleets(state: State) -> list[Fleet]:
    fleets = state.fleets.values() if state.inventory.clouds or state.rentals else ()
    return [fleet for fleet in fleets if fleet.is_elastic and fleet.status is FleetStatus.ACTIVE]


def _expiring_volumes(state: State) -> Iterator[tuple[Volume, datetime]]:
    for volume in (each for of_project in state.volumes.values() for each in of_project.values()):
        seconds = volume.configuration.auto_cleanup_duration
        # With its backend out of the settings, it would be forgotten and not deleted.
        is_deletable = volume.status is VolumeStatus.ACTIVE and volumes.is_in_reach(state, volume)
        if isinstance(seconds, int) and is_deletable:
            yield volume, (volume.last_used_at or volume.created_at) + timedelta(seconds=seconds)


def _replenish(tx: Transaction, fleet: Fleet, now: datetime) -> None:
    supply, nodes = fleet.supply, fleet.configuration.nodes
    hosts = staying(tx.state.inventory.pool(fleet.id))
    if sum(not host.instance.is_booting for host in hosts) >= floor_of(fleet):
        # Why it gave up on its target stays on show for as long as it falls short of that.
        trouble = supply.trouble if nodes and len(hosts) < nodes.target else None
        tx.replace(fleet, replace(fleet, supply=Supply(is_filling=False, trouble=trouble)))
        return
    if supply.failures >= _MOST_ROUNDS or (supply.retry_at and supply.retry_at > now):
        return
    if supply.retry_at:
        fleet = tx.replace(
            fleet, replace(fleet, supply=replace(supply, refusals=(), retry_at=None))
        )

    for _ in range(floor_of(fleet) - len(hosts)):
        pool = tx.state.inventory.pool(fleet.id)
        if nodes and nodes.max is not None and len(pool.hosts) >= nodes.max:
            return
        surveys = own_surveys(tx.state.inventory, pool)
        purchases = filter(None, (survey.purchase([0]) for survey in surveys))
        if (
            cheapest := min(purchases, key=lambda each: each.price_microdollars, default=None)
        ) is None:
            _back_off(tx, fleet, [survey.finding([0]) for survey in surveys], now)
            return
        instances.rent(tx, cheapest.instances[0], None)


def _back_off(tx: Transaction, fleet: Fleet, findings: list[CloudFinding], now: datetime) -> None:
    if any(finding.holdup in _PASSING for finding in findings):
        return
    failures, retry = fleet.supply.failures + 1, retry_policy(fleet.configuration.retry)
    is_filling = fleet.supply.is_filling and bool(
        retry and "no-capacity" in retry.events and now < fleet.created_at + retry.duration
    )
    retry_at = now + timedelta(minutes=_WAITS_MINUTES[min(failures, len(_WAITS_MINUTES)) - 1])
    lines = (line for each in findings for line in cloud_lines(each, ""))
    supply = Supply(is_filling, fleet.supply.refusals, failures, retry_at)
    has = len(staying(tx.state.inventory.pool(fleet.id)))
    then = f"It tries again at {moment(retry_at)}"
    if has >= floor_of(replace(fleet, supply=supply)):
        then = "It gives up on `nodes.target`"
    elif failures >= _MOST_ROUNDS:
        then = "To have it try again, apply it with --force"
    causes = "; ".join(" ".join(line.split()).rstrip(".") for line in lines)
    trouble = f"It could not launch an instance. {causes}."
    record(tx, fleet, trouble)
    tx.replace(fleet, replace(fleet, supply=replace(supply, trouble=f"{trouble} {then}.")))
