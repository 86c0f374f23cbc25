"""What ended a job, or holds it up, in words."""

import signal
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moorage.backends.executor import Pulling
from moorage.control.state import State
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat
from moorage.model.hardware import MIB
from moorage.model.job import jobs_of
from moorage.model.run import Run, RunStatus
from moorage.model.units import duration
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.explain import Explanation
from moorage.placement.explain_clusters import finding_lines
from moorage.placement.outcomes import Verdict
from moorage.placement.outlook import Prospect
from moorage.placement.request import request_for
from moorage.store.queries import RunRecord

if TYPE_CHECKING:
    from moorage.control.control import Control

_MOST_LINES = 10
_STATUS_MEANINGS = {
    0: "a service must keep running",
    126: "a command could not be run",
    127: "a command was not found",
}


@dataclass(frozen=True, slots=True)
class Why:
    summary: str
    details: tuple[str, ...] = ()
    next_step: str | None = None
    verdict: Verdict | None = None
    prospect: Prospect | None = None
    culprit: Attempt | None = None
    """The attempt whose ending is being explained."""


def cause_of(attempt: Attempt, run: Run) -> Explanation:
    """Why an attempt failed."""
    if attempt.seat is None and attempt.message:
        return Explanation.from_text(attempt.message)
    it, logs = "it", f"moorage logs {run.name}"
    if run.serving:
        it = f"replica {attempt.replica_num}"
        logs += f" --replica {attempt.replica_num}"
    elif len(jobs_of(run.spec)) > 1 and attempt.seat:
        it = f"job {attempt.job_num} on {attempt.seat.location}"
        logs += f" --job {attempt.job_num}"
    details = (attempt.message,) if attempt.message else ()
    match attempt.reason:
        case AttemptReason.OUT_OF_MEMORY:
            cause = f"{it} ran out of memory (exit status {attempt.exit_status})"
            return Explanation(cause, details, "Use less, or raise `resources.memory`.")
        case AttemptReason.EXITED_WITH_ERROR:
            cause = f"{it} {_exit(attempt.exit_status)}"
            return Explanation(cause, details, f"To read its output: {logs}")
        case AttemptReason.MAX_DURATION:
            limit = duration(run.job_of(attempt).max_duration_seconds)
            cause = f"{it} reached its `max_duration` of {limit}"
            return Explanation(cause, details, "To let it run longer, raise `max_duration`.")
        case AttemptReason.IDLE_GPU:
            cause = f"{it} left a GPU idle"
            return Explanation(cause, details, "If that is right, loosen `utilization_policy`.")
        case AttemptReason.INTERRUPTED:
            step = "To have it go again in such a case, add `retry: {on_events: [interruption]}`."
            return Explanation(f"{it} was interrupted", details, step)
        case AttemptReason.UNREACHABLE:
            step = "To have it go again in such a case, add `retry: true`."
            return Explanation(f"{it} was lost with its host", details, step)
        case _:
            cause = f"{it} could not be started" if attempt.started_at is None else f"{it} was lost"
            return Explanation(cause, details, "Mend the cause, and apply it again.")


def _exit(status: int | None) -> str:
    words = f"exited with status {status}"
    if status in _STATUS_MEANINGS:
        return f"{words} ({_STATUS_MEANINGS[status]})"
    with suppress(ValueError):
        return f"{words} (killed by {signal.Signals((status or 0) - 128).name})"
    return words


def holdups(record: RunRecord, control: "Control") -> list[str]:
    """What the jobs that are not simply running are waiting for."""
    run, lines, waiting = record.run, [], dict[str, list[str]]()
    unfinished = [attempt for attempt in record.current if not attempt.is_finished]
    for attempt in unfinished:
        instance = attempt.seat and control.state.instances.get(attempt.seat.instance_id)
        if not attempt.seat or not instance:
            continue
        who = f"replica {attempt.replica_num}" if run.serving else f"job {attempt.job_num}"
        where = attempt.seat.location
        if instance.rental and instance.is_booting:
            stage = "starting" if instance.rental.machine_id else "being launched"
            fault = instance.rental.fault or instance.fault
            lines.append(
                f"{where}  {instance.listing.places[0]} is {stage}" + f": {fault}" * bool(fault)
            )
        elif fault := control.state.fault_of(instance):
            lines.append(f"{where}  unreachable: {fault}")
        elif fault := control.vitals.save_faults.get(attempt.id):
            lines.append(f"{where}  the server can't save its output or status: {fault}")
        elif awaited := _awaited_volume(attempt, run, control.state):
            lines.append(f"{where}  {awaited}")
        elif attempt.status is AttemptStatus.PULLING:
            lines.append(f"{where}  {_pull(control.vitals.pulls.get(attempt.id))}")
        elif attempt.message and not attempt.reason:
            waiting.setdefault(attempt.message, []).append(who)
    # The nodes of one allocation all wait for the same reason.
    for message, names in waiting.items():
        lines.append(
            message
            if names[1:] and len(names) == len(unfinished)
            else f"{', '.join(names)}: {message}"
        )
    if unbound := next((a.seat for a in unfinished if a.seat and not a.seat.is_bound), None):
        lines += _full_nodes(run, unbound, control.state)
    if run.status is RunStatus.PROVISIONING and not run.places_singly and len(unfinished) > 1:
        ready = f"{sum(attempt.is_ready for attempt in unfinished)} of {len(unfinished)}"
        members = "replicas are set up" if run.serving else "nodes are ready"
        lines.insert(0, f"{ready} {members}; all start together")
    return lines[:_MOST_LINES]


def _awaited_volume(attempt: Attempt, run: Run, state: State) -> str | None:
    for name in attempt.seat.disks if attempt.seat else ():
        volume = state.volumes[run.project_id][name]
        if volume.disk and not volume.disk.devices:
            return f'attaching volume "{name}"' + f": {volume.message}" * bool(volume.message)
    return None


def _full_nodes(run: Run, seat: Seat, state: State) -> list[str]:
    cluster, fleet = (
        state.inventory.clusters.get(seat.listing.region),
        state.fleets.get(run.fleet_id or ""),
    )
    if cluster is None or fleet is None:
        return []
    request = request_for(run.spec, run.project_id, by_admin=True)
    finding = ClusterSurvey(cluster, fleet, request).finding(None)
    return list(finding_lines(finding, cluster.name, state.run_names_on_clusters(run.project_id)))


def _pull(progress: Pulling | None) -> str:
    if progress is None or not progress.total_bytes:
        return "pulling the image"
    return f"pulling the image: {progress.done_bytes // MIB:,} of {progress.total_bytes // MIB:,}MB"
