"""Runs, their jobs and their attempts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from moorage.control.causes import Why, cause_of
from moorage.control.control import Control
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat
from moorage.model.cost import cost_of
from moorage.model.job import Job, command_line, job_name, jobs_of
from moorage.model.ports import ports_of
from moorage.model.replicas import probes_of, service_of
from moorage.model.retry import retry_policy
from moorage.model.run import Run, RunReason, RunStatus
from moorage.model.sweep import tally
from moorage.placement.explain import NO_FLEETS
from moorage.server.views.offers import backend_name, instance_type_view, offer_view, price
from moorage.server.views.queue import VERDICTS, place_view
from moorage.server.views.services import probe_view, service_view
from moorage.spec.ports import RESERVED_PORTS
from moorage.spec.service import Service
from moorage.store.log_pages import last_lines
from moorage.store.logs import Logs
from moorage.store.queries import RunRecord
from moorage.wire import runs as wire

_LINES_QUOTED = 5
# dstack's client accepts only reasons that it knows.
_NEAREST_KNOWN_REASON = {
    AttemptReason.OUT_OF_MEMORY: AttemptReason.EXITED_WITH_ERROR,
    AttemptReason.PREEMPTED: AttemptReason.INTERRUPTED,
}
_SPOT = {"spot": True, "auto": None}


def run_view(record: RunRecord, control: Control) -> wire.Run:
    run, state = record.run, control.state
    submissions: dict[tuple[int, int], list[wire.JobSubmission]] = defaultdict(list)
    for attempt in record.attempts:
        submissions[attempt.replica_num, attempt.job_num].append(
            _submission_view(attempt, run, control)
        )
    current = record.current
    kinds = [run.job_of(attempt) for attempt in current] if run.serving else jobs_of(run.spec)
    # A run that awaits its first start has no jobs yet.
    jobs = [
        wire.Job(job_spec=spec, job_submissions=submissions[spec["replica_num"], spec["job_num"]])
        for spec in job_spec_views(run.name, kinds if run.tries and not run.is_sweep else ())
    ]
    tries = (each for job in jobs for each in job["job_submissions"][-1:])
    latest = min(
        tries,
        key=lambda each: run.serving is not None and each["status"] in wire.FINISHED,
        default=None,
    )
    is_pending = run.status is RunStatus.PENDING
    return {
        "id": run.id,
        "project_name": state.projects[run.project_id].name,
        "user": state.users[run.user_id].name,
        "fleet": (
            {"id": run.fleet_id, "name": record.fleet_name}
            if run.fleet_id and record.fleet_name
            else None
        ),
        "submitted_at": run.submitted_at.isoformat(),
        "last_processed_at": run.updated_at.isoformat(),
        "status": run.status,
        "status_message": _run_status_message(record),
        "termination_reason": None if run.reason is RunReason.PREEMPTED else run.reason,
        "error": _run_error(record),
        "run_spec": run.spec.model_dump(mode="json"),
        "jobs": jobs,
        "latest_job_submission": latest,
        "cost": round(
            cost_of(record.attempts + record.paid_attempts, control.writer.clock.now()) / 1e6, 4
        ),
        "service": service_view(run, current, control) if run.serving else None,
        "deployment_num": run.service.deployment_num if run.serving else 0,
        "deleted": run.deleted,
        "next_triggered_at": _time(run.due_at) if is_pending else None,
        "sweep": _sweep_view(tally(record.members)) if run.is_sweep else None,
        "member": _member_view(run, run.sweep_id) if run.sweep_id else None,
        "waits_for": list(run.awaits.values()) if is_pending else [],
    }


def _sweep_view(counts: Mapping[str, int]) -> wire.Sweep:
    return {
        "total": sum(counts.values()),
        "waiting": counts["waiting"],
        "running": counts["running"],
        "done": counts["done"],
        "failed": counts["failed"],
        "stopped": counts["stopped"],
    }


def _member_view(run: Run, sweep_id: str) -> wire.Member:
    return {
        "sweep_id": sweep_id,
        "sweep_name": run.sweep_name,
        "num": run.member_num,
        "variables": run.variables,
    }


def _run_error(record: RunRecord) -> str | None:
    run = record.run
    if run.fault and run.status is RunStatus.FAILED:
        return run.fault
    return _error(record.culprit, run) if record.culprit and not run.is_held else None


def job_spec_views(run_name: str, jobs: Sequence[Job]) -> list[wire.JobSpec]:
    return [_job_spec_view(run_name, job, len(jobs) if job.group is None else 1) for job in jobs]


def _job_spec_view(run_name: str, job: Job, job_count: int) -> wire.JobSpec:
    configuration = job.configuration
    service = configuration if isinstance(configuration, Service) else None
    retry = retry_policy(configuration.retry)
    return {
        "job_num": job.job_num,
        "job_name": job_name(run_name, job.job_num, job.replica_num),
        "replica_num": job.replica_num,
        "replica_group": job.group or "0",
        "jobs_per_replica": job_count,
        "service_port": service.port.container_port if service else None,
        "probes": [probe_view(probe) for probe in probes_of(service)] if service else [],
        "app_specs": [
            {"port": port.container_port, "map_to_port": port.local_port, "app_name": f"app_{num}"}
            for num, port in enumerate(ports_of(job))
            if port.container_port not in RESERVED_PORTS
        ],
        "commands": list(command_line(configuration, job.commands)),
        "env": {name: value for name, value in configuration.env.items() if isinstance(value, str)},
        "image_name": configuration.image or "",
        "requirements": {
            "resources": job.resources.model_dump(mode="json"),
            "max_price": configuration.max_price,
            "spot": _SPOT.get(configuration.spot_policy or "", False),
            "multinode": job_count > 1,
        },
        "max_duration": job.max_duration_seconds,
        "stop_duration": job.stop_duration_seconds,
        "retry": (
            {"on_events": list(retry.events), "duration": int(retry.duration.total_seconds())}
            if retry
            else None
        ),
        "working_dir": configuration.working_dir,
    }


def why_view(run: Run, why: Why, logs: Logs) -> wire.Why:
    culprit = why.culprit
    return {
        "run_name": run.name,
        "status": run.status,
        "summary": why.summary,
        "details": list(why.details),
        "next_step": why.next_step,
        "verdict": None if why.verdict is None else VERDICTS[why.verdict],
        **place_view(why.prospect),
        "exit_status": culprit.exit_status if culprit else None,
        "last_output": last_lines(logs, culprit.id, _LINES_QUOTED) if culprit else [],
    }


def _submission_view(attempt: Attempt, run: Run, control: Control) -> wire.JobSubmission:
    seat = attempt.seat if attempt.seat and attempt.seat.is_bound else None
    reason = attempt.reason
    return {
        "id": attempt.id,
        "submission_num": attempt.try_num,
        "deployment_num": attempt.deployment_num,
        "submitted_at": attempt.submitted_at.isoformat(),
        "last_processed_at": (attempt.finished_at or run.updated_at).isoformat(),
        "started_at": _time(attempt.started_at),
        "finished_at": _time(attempt.finished_at),
        "status": attempt.status,
        "status_message": _status_message(attempt),
        "termination_reason": reason and _NEAREST_KNOWN_REASON.get(reason, reason),
        "termination_reason_message": attempt.message,
        "exit_status": attempt.exit_status,
        "error": _error(attempt, run) if reason and reason.fails_run else None,
        "instance_name": seat.location if seat else None,
        "probes": _probes_view(attempt, run, control),
        "is_serving": attempt.is_serving,
        "job_provisioning_data": _provisioning_view(seat) if seat else None,
        "job_runtime_data": (
            {
                "network_mode": "host",
                "offer": offer_view(seat.listing, seat.share, "busy", seat.instance_name),
                "working_dir": attempt.working_dir,
            }
            if seat
            else None
        ),
    }


def _probes_view(attempt: Attempt, run: Run, control: Control) -> list[wire.Probe]:
    """Without the check that a replica gets when it has no probes."""
    records = control.vitals.probes.get(attempt.id, ())
    declared = len(probes_of(service_of(run.spec_of(attempt)))) if records else 0
    return [{"success_streak": each.streak} for each in records[:declared]]


def _provisioning_view(seat: Seat) -> wire.ProvisioningData:
    return {
        "backend": backend_name(seat.listing),
        "instance_type": instance_type_view(seat.listing, seat.share),
        "instance_id": seat.instance_id,
        "hostname": seat.hostname,
        "internal_ip": seat.internal_ip,
        "region": seat.listing.region,
        "price": price(seat.listing),
        "username": "",
        "dockerized": seat.in_container,
    }


def _error(attempt: Attempt, run: Run) -> str:
    """In one line: the host's own words if it had any, else ours."""
    if attempt.seat and attempt.message:
        return attempt.message
    explanation = cause_of(attempt, run)
    return "; ".join([explanation.cause, *explanation.details[:1]])


def _run_status_message(record: RunRecord) -> str:
    run = record.run
    if run.status is RunStatus.PENDING and run.failures and run.due_at:
        return "retrying"
    is_pulling = any(attempt.status is AttemptStatus.PULLING for attempt in record.current)
    return "pulling" if is_pulling and run.status is not RunStatus.RUNNING else run.status


def _status_message(attempt: Attempt) -> str:
    match attempt.reason if attempt.is_finished else None:
        case AttemptReason.DONE | AttemptReason.EXITED_WITH_ERROR:
            return f"exited ({attempt.exit_status})"
        case AttemptReason.NO_CAPACITY:
            return "no fleets" if (attempt.message or "").startswith(NO_FLEETS) else "no capacity"
        case AttemptReason.STOPPED:
            return "stopped"
        case AttemptReason.INTERRUPTED:
            return "interrupted"
        case AttemptReason.PREEMPTED:
            return "preempted"
        case AttemptReason.OUT_OF_MEMORY:
            return "out of memory"
        case _ if attempt.status is AttemptStatus.FAILED:
            return "error"
        case _:
            return attempt.status


def _time(at: datetime | None) -> str | None:
    return at.isoformat() if at else None
