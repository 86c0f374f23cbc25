"""Runs, their jobs and their attempts."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from moorage.control.state import State
from moorage.control.why import Why, cause_of
from moorage.model.attempt import Attempt, AttemptReason, AttemptStatus, Seat
from moorage.model.job import Job, command_line, job_name, jobs_of
from moorage.model.retry import retry_policy
from moorage.model.run import Run, RunStatus
from moorage.model.run_spec import RunSpec
from moorage.placement.explain import NO_FLEETS
from moorage.placement.outcomes import Verdict
from moorage.server.views.offers import backend_name, instance_type_view, offer_view, price
from moorage.store.log_pages import last_lines
from moorage.store.logs import Logs
from moorage.store.queries import RunRecord
from moorage.wire import runs as wire

VERDICTS: dict[Verdict | None, Literal["releasing", "busy", "never"] | None] = {
    Verdict.RELEASING: "releasing",
    Verdict.BUSY: "busy",
    Verdict.NEVER: "never",
    None: None,
}

_LINES_QUOTED = 5
_SPOT = {"spot": True, "auto": None}


def run_view(record: RunRecord, state: State) -> wire.Run:
    run, culprit = record.run, record.culprit
    submissions: dict[int, list[wire.JobSubmission]] = defaultdict(list)
    for attempt in record.attempts:
        submissions[attempt.job_num].append(_submission_view(attempt, run))
    # A run that awaits its first scheduled start has no jobs yet.
    specs = job_spec_views(run.spec) if run.tries else []
    jobs = [wire.Job(job_spec=spec, job_submissions=submissions[spec["job_num"]]) for spec in specs]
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
        "termination_reason": run.reason,
        "error": _error(culprit, run) if culprit else None,
        "run_spec": run.spec.model_dump(mode="json"),
        "jobs": jobs,
        "latest_job_submission": next(reversed(jobs[0]["job_submissions"]), None) if jobs else None,
        "cost": 0.0,
        "service": None,
        "deployment_num": 0,
        "deleted": run.deleted,
        "next_triggered_at": _time(run.due_at) if is_pending else None,
    }


def job_spec_views(spec: RunSpec) -> list[wire.JobSpec]:
    jobs = jobs_of(spec)
    return [_job_spec_view(spec, job, len(jobs)) for job in jobs]


def _job_spec_view(spec: RunSpec, job: Job, job_count: int) -> wire.JobSpec:
    configuration = spec.configuration
    retry = retry_policy(configuration.retry)
    return {
        "job_num": job.job_num,
        "job_name": job_name(spec.run_name or "dry-run", job.job_num, 0),
        "replica_num": 0,
        "jobs_per_replica": job_count,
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
        "verdict": VERDICTS[why.verdict],
        "position": why.position,
        "exit_status": culprit.exit_status if culprit else None,
        "last_output": last_lines(logs, culprit.id, _LINES_QUOTED) if culprit else [],
    }


def _submission_view(attempt: Attempt, run: Run) -> wire.JobSubmission:
    seat, reason = attempt.seat if attempt.seat and attempt.seat.is_bound else None, attempt.reason
    return {
        "id": attempt.id,
        "submission_num": attempt.try_num,
        "deployment_num": 0,
        "submitted_at": attempt.submitted_at.isoformat(),
        "last_processed_at": (attempt.finished_at or run.updated_at).isoformat(),
        "started_at": _time(attempt.started_at),
        "finished_at": _time(attempt.finished_at),
        "status": attempt.status,
        "status_message": _status_message(attempt),
        # dstack's client knows no reason for running out of memory.
        "termination_reason": (
            AttemptReason.EXITED_WITH_ERROR if reason is AttemptReason.OUT_OF_MEMORY else reason
        ),
        "termination_reason_message": attempt.message,
        "exit_status": attempt.exit_status,
        "error": _error(attempt, run) if reason and reason.fails_run else None,
        "instance_name": seat.location if seat else None,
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
    if run.status is RunStatus.PENDING and run.failures:
        return "retrying"
    is_pulling = any(attempt.status is AttemptStatus.PULLING for attempt in record.current)
    return "pulling" if is_pulling else run.status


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
        case AttemptReason.OUT_OF_MEMORY:
            return "out of memory"
        case _ if attempt.status is AttemptStatus.FAILED:
            return "error"
        case _:
            return attempt.status


def _time(at: datetime | None) -> str | None:
    return at.isoformat() if at else None
