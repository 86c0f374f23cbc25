"""The waiting runs, and each user's share."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from moorage.control.control import Control
from moorage.control.state import State
from moorage.model.attempt import Seat
from moorage.model.fleet import BATCH_BACKENDS, Fleet
from moorage.placement.explain import explain
from moorage.placement.outcomes import Verdict
from moorage.placement.outlook import Outlook, Prospect
from moorage.placement.shares import usage_in
from moorage.wire import queue as wire

VERDICTS: dict[Verdict, wire.Verdict] = {
    Verdict.RELEASING: "releasing",
    Verdict.BUSY: "busy",
    Verdict.NEVER: "never",
}

_HOUR_MILLIS = 3_600_000


def queue_view(control: Control, project_id: str, only: Fleet | None, limit: int) -> wire.Queue:
    state, now = control.state, control.writer.clock.now()
    outlook = Outlook(state.inventory, state.queue, control.writer.cycle, project_id, now)
    fleets = [only] if only else state.fleets_of(project_id)
    awaited: list[Fleet | None] = [*fleets] if only else [*fleets, None]
    prospects = [each for fleet in awaited for each in islice(outlook.in_order(fleet), limit)]
    run_names = state.run_names_on_clusters(project_id)
    holdups = {id(each.blocked): each.blocked for each in prospects}
    causes = {key: explain(each, run_names, waits=True).cause for key, each in holdups.items()}
    handed_over = {fleet.name: _handed_over(state, fleet) for fleet in fleets}
    runs = [each for of_fleet in handed_over.values() for each in of_fleet[:limit]]
    runs += (_waiting_view(each, causes[id(each.blocked)], control) for each in prospects)
    return {
        "runs": sorted(runs, key=lambda run: (run["fleet"] is None, run["fleet"])),
        "total": sum(map(outlook.count, awaited)) + sum(map(len, handed_over.values())),
        "shares": [
            share
            for fleet in fleets
            if fleet.has_queue
            for share in _share_views(fleet, outlook, control, now)
        ],
    }


def place_view(prospect: Prospect | None) -> wire.Place:
    starts_at = prospect and prospect.starts_at
    return {
        "position": prospect.position if prospect else None,
        "estimated_start": starts_at.isoformat() if starts_at else None,
    }


def _waiting_view(prospect: Prospect, cause: str, control: Control) -> wire.Waiting:
    ticket, fleet, request = prospect.ticket, prospect.blocked.fleet, prospect.ticket.request
    return {
        **place_view(prospect),
        "run_id": ticket.run_id,
        "run_name": ticket.run_name,
        "user": control.state.users[ticket.user_id].name,
        "fleet": fleet.name if fleet else None,
        "priority": ticket.priority,
        "gpus": sum(request.kinds[kind].least_gpus for kind in request.jobs),
        "max_duration": ticket.max_seconds,
        "submitted_at": ticket.submitted_at.isoformat(),
        "verdict": VERDICTS[prospect.blocked.verdict],
        "reason": cause,
        "is_reserved": prospect.is_reserved,
    }


def _handed_over(state: State, fleet: Fleet) -> list[wire.Waiting]:
    """The runs that have left our queue for a batch system's, and have no node yet."""
    hosts = state.hosts_of(fleet.id) if fleet.is_elastic else ()
    pods = (host.instance for host in hosts if host.instance.listing.backend in BATCH_BACKENDS)
    seats: dict[str, list[Seat]] = {}
    for job in (job for pod in pods for job in state.attempts_on(pod.id)):
        if job.seat and not job.seat.is_bound and job.reason is None:
            seats.setdefault(job.run_id, []).append(job.seat)
    return [
        {
            **place_view(None),
            "run_id": run.id,
            "run_name": run.name,
            "user": state.users[run.user_id].name,
            "fleet": fleet.name,
            "priority": run.priority,
            "gpus": sum(seat.gpu_count for seat in seats[run.id]),
            "max_duration": run.max_seconds,
            "submitted_at": run.submitted_at.isoformat(),
            "verdict": "busy",
            "reason": f"it is in the queue of {seats[run.id][0].location}, which sets the order",
            "is_reserved": False,
        }
        for run in sorted(map(state.runs.__getitem__, seats), key=lambda each: each.submitted_at)
    ]


def _share_views(
    fleet: Fleet, outlook: Outlook, control: Control, now: datetime
) -> Iterator[wire.Share]:
    inventory, waiting = control.state.inventory, outlook.count_by_user(fleet)
    pool = inventory.pool(fleet.id)
    users = {user for fleet_id, user in inventory.usage if fleet_id == fleet.id} | waiting.keys()
    millis = {user: usage_in(inventory, pool, user, now).gpu_millis for user in users}
    names = {user: control.state.users[user].name for user in users}
    for user in sorted(users, key=lambda each: (millis[each], names[each])):
        if millis[user] or waiting[user] or pool.gpus_held[user]:
            yield {
                "fleet": fleet.name,
                "user": names[user],
                "gpus": pool.gpus_held[user],
                "max_gpus": fleet.rules.max_gpus_per_user,
                "waiting": waiting[user],
                "gpu_hours": millis[user] / _HOUR_MILLIS,
                "share": millis[user] / (sum(millis.values()) or 1),
            }
