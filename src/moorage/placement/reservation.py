"""The room that the first run in a fleet's queue keeps as it comes free."""

from dataclasses import dataclass

from moorage.model.fleet import Fleet
from moorage.placement.berths import Chart
from moorage.placement.inventory import UNKNOWN, Berth, Inventory
from moorage.placement.occupancy import Occupancy
from moorage.placement.outcomes import FleetReport, Want
from moorage.placement.queue import Ticket
from moorage.placement.survey import Pick
from moorage.placement.timetable import Timetable


@dataclass(frozen=True, slots=True)
class Reservation:
    ticket: Ticket
    fleet: Fleet
    picks: tuple[Pick, ...] = ()
    starts_at: float = UNKNOWN
    keeps_idle_room: bool = False
    places: int = 0
    """This and the next are in an elastic fleet."""
    berths: tuple[Berth, ...] = ()

    @property
    def keeps_room(self) -> bool:
        return bool(self.picks or self.places or self.berths)

    def window(self, now: float) -> float:
        """A run that takes fewer seconds than this may borrow the room."""
        may_lend = self.keeps_idle_room or self.places or self.berths
        return self.starts_at - now if may_lend and self.starts_at < UNKNOWN else 0


def reserve(
    inventory: Inventory, ticket: Ticket, report: FleetReport, now: float
) -> Reservation | None:
    """None if waiting is no sure way to the room that it lacks."""
    # What a later replica lacks is often its own service's, and never comes free.
    if not (report.awaited or report.want) or ticket.request.is_later_replica:
        return None
    if report.want:
        return _reserve_places(inventory, ticket, report.fleet, report.want, now)
    # With nothing free, only a later run's preemption could take what this one waits for.
    if not (any(pick.blocks for pick in report.awaited) or report.fleet.rules.preemption):
        return Reservation(ticket, report.fleet)
    pool = inventory.pool(report.fleet.id)
    if (slot := Timetable(pool, now).book(ticket)) is None:
        # Unlike jobs may fit only in a way that booking them one by one doesn't find.
        is_idle = any(pick.blocks for pick in report.awaited)
        return Reservation(ticket, report.fleet, report.awaited, keeps_idle_room=is_idle)
    times = (pool.hosts[pick.instance.num].free_at[b] for pick in slot.picks for b in pick.blocks)
    return Reservation(ticket, report.fleet, slot.picks, slot.free_at, not all(times))


def _reserve_places(
    inventory: Inventory, ticket: Ticket, fleet: Fleet, want: Want, now: float
) -> Reservation | None:
    pool = inventory.pool(fleet.id)
    if (slot := Occupancy(inventory, pool, now).book(ticket, want)) is None:
        return None
    # Places count only if they are what it lacks: under a high ceiling some are always free.
    hosts = (pool.hosts[pick.instance.num] for pick in slot.picks)
    is_idle = bool(slot.picks and slot.places) or any(0 in host.free_at for host in hosts)
    if want.cluster:
        is_idle |= not slot.picks and any(
            map(Chart(inventory, pool, want.cluster.cluster).has_some_of, slot.berths)
        )
    places = slot.places if pool.ceiling is not None else 0
    return Reservation(ticket, fleet, slot.picks, slot.free_at, is_idle, places, slot.berths)
