"""The room that the first run in a fleet's queue keeps as it comes free."""

from dataclasses import dataclass

from moorage.model.fleet import Fleet
from moorage.placement.inventory import UNKNOWN, Inventory
from moorage.placement.outcomes import FleetReport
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

    def window(self, now: float) -> float:
        """A run that takes fewer seconds than this may borrow the room."""
        return self.starts_at - now if self.keeps_idle_room and self.starts_at < UNKNOWN else 0


def reserve(
    inventory: Inventory, ticket: Ticket, report: FleetReport, now: float
) -> Reservation | None:
    """None if waiting is no sure way to the room that it lacks."""
    # What a later replica lacks is often its own service's, and never comes free.
    if not report.awaited or ticket.request.is_later_replica:
        return None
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
