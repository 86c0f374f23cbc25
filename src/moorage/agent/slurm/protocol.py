"""What the server and the agent on a login node say, beyond what any agent does."""

from __future__ import annotations

from typing import Literal, TypedDict

from ..protocol import Ending

Engine = Literal["pyxis", "apptainer", "singularity"]


class Site(TypedDict):
    user: str
    engine: Engine | None


class Outcome(TypedDict):
    """Of one of Slurm's commands."""

    status: int | None
    """None if it was cut short, so that it may have had its effect or not."""
    errors: str
    at: float


class Request(TypedDict):
    """One allocation, as its first member brings it."""

    name: str
    """Slurm's for the job. No other job has it."""
    size: int
    cpus: int
    options: list[str]
    excluded_nodes: list[str]
    fixed_port: int | None
    """Of a replica that can take no other."""
    engine: Engine | None
    patience_seconds: int | None


class Fact(TypedDict, total=False):
    """What a node reports. `signalled` means that Slurm has begun to end the job."""

    kind: Literal["bound", "pulling", "ready", "started", "signalled", "ended"]
    at: float
    node: str
    address: str
    door: int
    working_dir: str
    port: int | None
    ending: Ending
    exit_status: int | None
    message: str | None


class Verdict(TypedDict):
    """How an attempt ended, once Slurm has been heard too."""

    ending: str
    exit_status: int | None
    message: str | None
    at: float


class Member(TypedDict):
    attempt_id: str
    facts: list[Fact]
    is_stopped: bool
    kill_at: float | None
    is_concluded: bool


class Dossier(TypedDict):
    """All that the shared folder says about an allocation. Forgotten members are left out."""

    request: Request
    members: list[Member]
    submitted_at: float | None
    receipt: Outcome | None
    job_id: str | None
    avoided_nodes: list[str]
    """Those that were left out because they had its port."""
    withdrawal: tuple[str, str] | None
    """The ending and the message, if we have tried to cancel it while it was pending."""
    log: str
    """The end of what Slurm and Python have printed."""
    now: float


class News(TypedDict):
    """The answer to `read`. Its output belongs after the facts, and before the verdict."""

    waiting: str | None
    facts: list[Fact]
    verdict: Verdict | None
    now: float


class Door(TypedDict):
    address: str
    port: int
    password: str
    countersign: str
