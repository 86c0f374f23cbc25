"""Runs, their jobs, and plans for them."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from moorage.wire.offers import InstanceType, Offer
from moorage.wire.queue import Place, Verdict

FINISHED = frozenset({"done", "failed", "terminated", "aborted"})
"""The final statuses of runs and of job submissions."""

RunSpec = dict[str, Any]


class Requirements(TypedDict):
    resources: dict[str, Any]
    max_price: float | None
    spot: bool | None
    multinode: bool


class Retry(TypedDict):
    on_events: list[str]
    duration: int


class ProbeSpec(TypedDict):
    type: Literal["http"]
    url: str
    method: str
    headers: list[dict[str, str]]
    body: str | None
    timeout: int
    interval: int
    ready_after: int
    until_ready: bool


class Probe(TypedDict):
    success_streak: int


class AppSpec(TypedDict):
    port: int
    map_to_port: int | None
    """On the machine of whoever attaches. None for any free one."""
    app_name: str


class JobSpec(TypedDict):
    job_num: int
    job_name: str
    replica_num: int
    replica_group: str
    jobs_per_replica: int
    service_port: int | None
    probes: list[ProbeSpec]
    app_specs: list[AppSpec]
    commands: list[str]
    env: dict[str, str]
    image_name: str
    requirements: Requirements
    max_duration: int | None
    stop_duration: int | None
    retry: Retry | None
    working_dir: str | None


class ProvisioningData(TypedDict):
    backend: str
    instance_type: InstanceType
    instance_id: str
    hostname: str
    internal_ip: str | None
    region: str
    price: float
    username: str
    dockerized: bool


class RuntimeData(TypedDict):
    network_mode: str
    offer: Offer
    working_dir: str | None


class JobSubmission(TypedDict):
    id: str
    submission_num: int
    deployment_num: int
    submitted_at: str
    last_processed_at: str
    started_at: str | None
    """Ours."""
    finished_at: str | None
    status: str
    status_message: str
    termination_reason: str | None
    termination_reason_message: str | None
    exit_status: int | None
    error: str | None
    instance_name: str | None
    """Ours."""
    probes: list[Probe]
    is_serving: bool
    """Ours: it is a replica that takes requests."""
    job_provisioning_data: ProvisioningData | None
    job_runtime_data: RuntimeData | None


class ConnectionInfo(TypedDict):
    sshproxy_hostname: str
    sshproxy_port: int
    sshproxy_upstream_id: str
    """The SSH user name that stands for the job's latest submission."""
    proxied_ssh_command: list[str]


class Job(TypedDict):
    job_spec: JobSpec
    job_submissions: list[JobSubmission]
    job_connection_info: NotRequired[ConnectionInfo]


class RunFleet(TypedDict):
    id: str
    name: str


class ServiceModel(TypedDict):
    name: str
    base_url: str
    type: str


class Service(TypedDict):
    url: str
    """Like the model's, it starts at the server's."""
    model: ServiceModel | None
    hostname: str | None
    """Ours, like the rest: where it also answers, with the server setting `proxy_domain`."""
    replicas_wanted: int
    replicas_ready: int
    rollout: Literal["done", "under_way", "failed"]
    """Of the latest update."""


class Sweep(TypedDict):
    """How many members it has, and how many of them are in each state."""

    total: int
    waiting: int
    """For their turn, for room or for a retry."""
    running: int
    """Or being set up, or stopping."""
    done: int
    failed: int
    stopped: int


class Member(TypedDict):
    sweep_id: str
    sweep_name: str
    num: int
    """From 0, in the order of the matrix."""
    variables: dict[str, str]


class Run(TypedDict):
    id: str
    project_name: str
    user: str
    fleet: RunFleet | None
    submitted_at: str
    last_processed_at: str
    status: str
    status_message: str
    termination_reason: str | None
    error: str | None
    run_spec: RunSpec
    jobs: list[Job]
    latest_job_submission: JobSubmission | None
    cost: float
    service: Service | None
    deployment_num: int
    deleted: bool
    next_triggered_at: str | None
    sweep: Sweep | None
    """Ours, like the rest. Set for a sweep, which has no jobs of its own."""
    member: Member | None
    """Set for a member of a sweep."""
    waits_for: list[str]
    """Those of its `after` that are not done yet."""


class JobPlan(TypedDict):
    job_spec: JobSpec
    offers: list[Offer]
    total_offers: int
    max_price: float | None


class Decision(Place):
    """Ours: what applying the plan would do at this moment."""

    outcome: Literal["starts", "waits", "fails"]
    verdict: Verdict | None
    fleet: str | None
    instances: list[str]
    price: float | None
    """Of the whole run, in dollars an hour."""
    preempts: list[str]
    summary: str
    details: list[str]
    next_step: str | None


class RunPlan(TypedDict):
    project_name: str
    user: str
    run_spec: RunSpec
    effective_run_spec: RunSpec
    job_plans: list[JobPlan]
    current_resource: Run | None
    action: Literal["create", "update"]
    decision: Decision | None
    """Ours. Null for a listing of offers, and for an update that adds no replica."""
    changes: list[str]
    """Ours: the fields that differ from the unfinished run of the same name."""
    rolls_out: bool
    """Ours: the update replaces replicas."""
    notes: list[str]
    """Ours: what a reader of the offers should know, such as that their prices are old."""
    members: int | None
    """Ours: the size of a sweep. The offers and the decision are for its first member."""


class Why(Place):
    """Ours: why a run is where it is."""

    run_name: str
    status: str
    summary: str
    details: list[str]
    next_step: str | None
    verdict: Verdict | None
    exit_status: int | None
    last_output: list[str]


def job_in_words(job_num: int | None, replica_num: int | None) -> str:
    """For saying that there is none. With both numbers, either may be the wrong one."""
    if replica_num is None:
        return f"job {job_num}"
    return f"job {job_num} in replica {replica_num}" if job_num else f"replica {replica_num}"
