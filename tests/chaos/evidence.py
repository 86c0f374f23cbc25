"""What the users asked for, what the jobs wrote, what the server says, and what was broken."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from moorage.client.api import Api


@dataclass(frozen=True)
class Order:
    """A run that was sent to the server."""

    name: str
    outcome: str = "done"
    """The status in which it ends, unless a fault fails it."""
    gpus: int = 0
    retries: bool = False
    is_accepted: bool = True
    """False if the server died before it answered."""


@dataclass(frozen=True)
class Attempt:
    """The server's account of one."""

    id: str
    run: str
    job: tuple[int, int]
    """The numbers of its replica and its job."""
    place: str | None
    submitted_at: float
    finished_at: float
    reason: str
    exit_status: int | None
    output: bytes
    message: str = ""


@dataclass
class Life:
    """One execution of an attempt, by its own account."""

    attempt: str
    began: float
    last_seen: float
    gpus: Sequence[str] = ()
    lines: int = 0
    exit_status: int | None = None
    """Set if it came to its own end."""
    served: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fault:
    kind: str
    place: str
    began: float
    ended: float


@dataclass(frozen=True)
class Request:
    path: str
    at: float
    status: int | None
    """None without an answer."""
    body: str = ""


@dataclass(frozen=True)
class Evidence:
    orders: Sequence[Order]
    statuses: Mapping[str, str]
    """Of each run that the server knows."""
    attempts: Sequence[Attempt]
    """Oldest first."""
    lives: Sequence[Life]
    faults: Sequence[Fault]
    requests: Sequence[Request]


def read_ledger(lines: Iterable[str]) -> list[Life]:
    lives, latest = [], {}
    for entry in map(json.loads, lines):
        attempt, at = entry["attempt"], entry["at"]
        if entry["kind"] == "start":
            latest[attempt] = Life(attempt, at, at, entry["gpus"])
            lives.append(latest[attempt])
        life = latest[attempt]
        life.last_seen = max(life.last_seen, at)
        life.lines = entry.get("lines", life.lines)
        life.exit_status = entry.get("exit_status", life.exit_status)
        if entry["kind"] == "request":
            life.served.append(entry["path"])
    return lives


def ask_server(api: Api) -> tuple[dict[str, str], list[Attempt]]:
    runs = [api.get_run(run_id=run["id"]) for run in api.list_runs()]
    attempts = [
        _attempt(api, run, job["job_spec"], submission)
        for run in runs
        for job in run["jobs"]
        for submission in job["job_submissions"]
    ]
    attempts.sort(key=lambda attempt: attempt.submitted_at)
    return {run["run_spec"]["run_name"]: run["status"] for run in runs}, attempts


def _attempt(api, run, job, submission) -> Attempt:
    finished_at = submission["finished_at"]
    is_preempted = submission["status_message"] == "preempted"
    return Attempt(
        id=submission["id"],
        run=run["run_spec"]["run_name"],
        job=(job["replica_num"], job["job_num"]),
        place=(submission["job_provisioning_data"] or {}).get("hostname"),
        submitted_at=datetime.fromisoformat(submission["submitted_at"]).timestamp(),
        finished_at=datetime.fromisoformat(finished_at).timestamp()
        if finished_at
        else float("inf"),
        reason="preempted" if is_preempted else submission["termination_reason"] or "unfinished",
        exit_status=submission["exit_status"],
        output=b"".join(data for data, _ in api.output(submission["id"])),
        message=submission["termination_reason_message"] or "",
    )
