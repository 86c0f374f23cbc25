"""The REST routes of one project."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self, cast
from urllib.parse import quote, urlencode

from moorage.client.connection import Connection
from moorage.client.settings import choose_project
from moorage.wire.console import Invitation
from moorage.wire.costs import Costs
from moorage.wire.doctor import Finding
from moorage.wire.events import Event
from moorage.wire.fleets import Fleet, FleetPlan, FleetSpec
from moorage.wire.gpus import GpuListing
from moorage.wire.home import Home
from moorage.wire.logs import OFFSET_HEADER, LogPage
from moorage.wire.metrics import JobMetrics
from moorage.wire.queue import Queue
from moorage.wire.runs import Run, RunPlan, RunSpec, Why
from moorage.wire.secrets import Secret
from moorage.wire.sessions import SshAccess
from moorage.wire.uploads import Archive, Repo
from moorage.wire.volumes import Volume
from moorage.wire.webhooks import Trial, Webhook

InstanceVerb = Literal["delete_instances", "drain", "resume", "trust"]

_CHUNK_BYTES = 1024**2


class Api:
    def __init__(self, connection: Connection, project: str) -> None:
        self.project = project
        self.connection = connection
        self._prefix = f"/api/project/{in_path(project)}/"

    @classmethod
    def from_settings(cls, project: str | None = None) -> Self:
        home = Home()
        name, login = choose_project(home, project)
        return cls(Connection(home, login), name)

    def list_runs(
        self, *, only_active: bool = False, limit: int | None = None, **filters: object
    ) -> Iterator[Run]:
        """Newest first, however many pages that takes."""
        query = {"project_name": self.project, "only_active": only_active, **filters}
        cursor = {"prev_submitted_at": "submitted_at", "prev_run_id": "id"}
        return self.connection.pages(
            "/api/runs/list", query | {"job_submissions_limit": 1}, cursor, limit
        )

    def get_run(self, name: str | None = None, *, run_id: str | None = None) -> Run:
        return cast(Run, self._post("runs/get", run_name=name, id=run_id))

    def watch_run(self, run: Run, timeout_seconds: float = 30) -> Run:
        """The run once it has changed, or as it is when the time is up."""
        seen = {"id": run["id"], "last_processed_at": run["last_processed_at"]}
        return cast(Run, self._post("runs/watch", timeout=timeout_seconds, **seen))

    def why(self, name: str | None = None, *, run_id: str | None = None) -> Why:
        return cast(Why, self._post("runs/why", run_name=name, id=run_id))

    def get_plan(self, run_spec: RunSpec, **options: object) -> RunPlan:
        return cast(RunPlan, self._post("runs/get_plan", run_spec=run_spec, **options))

    def apply_plan(self, plan: RunPlan, *, force: bool = False) -> Run:
        seen = plan["current_resource"]
        accepted = {
            "run_spec": plan["run_spec"],
            "current_resource": {"run_spec": seen["run_spec"]} if seen else None,
        }
        return cast(Run, self._post("runs/apply", plan=accepted, force=force))

    def check_run(self, run_spec: RunSpec, **upcoming: Sequence[str]) -> None:
        self._post("runs/check", run_spec=run_spec, **upcoming)

    def retry_run(self, name: str) -> Run:
        return cast(Run, self._post("runs/retry", run_name=name))

    def stop_run(self, name: str, *, abort: bool = False) -> None:
        self._post("runs/stop", runs_names=[name], abort=abort)

    def delete_run(self, name: str) -> None:
        self._post("runs/delete", runs_names=[name])

    def output(
        self, submission_id: str, *, offset: int = 0, since: str | None = None, follow: bool = False
    ) -> Iterator[tuple[bytes, int]]:
        """Pieces of a job's output, each with the offset that follows it."""
        query = {"job_submission_id": submission_id, "offset": offset, "start_time": since}
        path = f"{self._prefix}logs/stream"
        with self.connection.open(path, query | {"follow": follow}) as response:
            offset = int(response.headers[OFFSET_HEADER])
            while data := response.read1(_CHUNK_BYTES):
                offset += len(data)
                yield data, offset

    def diagnose(self, run_name: str, submission_id: str) -> LogPage:
        query = {"run_name": run_name, "job_submission_id": submission_id, "diagnose": True}
        return cast(LogPage, self._post("logs/poll", **query))

    def list_fleets(self) -> list[Fleet]:
        return cast(list[Fleet], self._post("fleets/list"))

    def get_fleet(self, name: str | None = None, *, fleet_id: str | None = None) -> Fleet:
        return cast(Fleet, self._post("fleets/get", name=name, id=fleet_id))

    def get_fleet_plan(self, spec: FleetSpec) -> FleetPlan:
        return cast(FleetPlan, self._post("fleets/get_plan", spec=spec))

    def apply_fleet_plan(self, plan: FleetPlan, *, force: bool = False) -> Fleet:
        seen = plan["current_resource"]
        accepted = {"spec": plan["spec"], "current_resource": seen and {"spec": seen["spec"]}}
        return cast(Fleet, self._post("fleets/apply", plan=accepted, force=force))

    def delete_fleet(self, name: str) -> None:
        self._post("fleets/delete", names=[name])

    def change_instances(self, verb: InstanceVerb, name: str, nums: Sequence[int] | None) -> None:
        self._post(f"fleets/{verb}", name=name, instance_nums=nums)

    def list_gpus(self, run_spec: RunSpec, **options: object) -> GpuListing:
        return cast(GpuListing, self._post("gpus/list", run_spec=run_spec, **options))

    def list_volumes(self) -> list[Volume]:
        return cast(list[Volume], self._post("volumes/list"))

    def get_volume(self, name: str) -> Volume:
        return cast(Volume, self._post("volumes/get", name=name))

    def create_volume(self, configuration: dict[str, Any]) -> Volume:
        return cast(Volume, self._post("volumes/create", configuration=configuration))

    def delete_volume(self, name: str) -> None:
        self._post("volumes/delete", names=[name])

    def list_secrets(self) -> list[Secret]:
        return cast(list[Secret], self._post("secrets/list"))

    def get_secret(self, name: str) -> Secret:
        return cast(Secret, self._post("secrets/get", name=name))

    def set_secret(self, name: str, value: str) -> None:
        self._post("secrets/create_or_update", name=name, value=value)

    def delete_secret(self, name: str) -> None:
        self._post("secrets/delete", secrets_names=[name])

    def get_webhook(self) -> Webhook | None:
        return cast(Webhook | None, self._post("webhook/get"))

    def set_webhook(self, url: str | None, events: Sequence[str] | None = None) -> Webhook:
        return cast(Webhook, self._post("webhook/set", url=url, events=events))

    def test_webhook(self) -> Trial:
        return cast(Trial, self._post("webhook/test"))

    def delete_webhook(self) -> None:
        self._post("webhook/delete")

    def get_metrics(self, run_name: str, replica_num: int, job_num: int) -> JobMetrics:
        query = f"replica_num={replica_num}&job_num={job_num}"
        path = f"{self._prefix}metrics/job/{in_path(run_name)}?{query}"
        return cast(JobMetrics, self.connection.get(path))

    def get_costs(self, *, since: str | None = None, by: str = "fleet") -> Costs:
        return cast(Costs, self._post("costs/get", since=since, by=by))

    def get_queue(self, *, fleet: str | None = None, limit: int = 100) -> Queue:
        return cast(Queue, self._post("queue/get", fleet=fleet, limit=limit))

    def invite_to_console(self) -> Invitation:
        return cast(Invitation, self._post("console/invite"))

    def get_ssh_access(self) -> SshAccess:
        return cast(SshAccess, self.connection.post("/api/users/get_ssh_access", {}))

    def check_up(self) -> list[Finding]:
        return cast(list[Finding], self._post("doctor"))

    def server_version(self) -> str:
        return str(self.connection.post("/api/server/get_info", {})["server_version"])

    def list_events(self, query: dict[str, Any], limit: int | None = None) -> Iterator[Event]:
        cursor = {"prev_recorded_at": "recorded_at", "prev_id": "id"}
        return self.connection.pages("/api/events/list", query, cursor, limit)

    def get_repo(self, repo_id: str) -> Repo:
        return cast(Repo, self._post("repos/get", repo_id=repo_id, include_creds=False))

    def init_repo(self, repo: Repo) -> None:
        self._post("repos/init", **repo)

    def upload_code(self, repo_id: str, patch: bytes) -> None:
        query = urlencode({"repo_id": repo_id})
        self.connection.upload(f"{self._prefix}repos/upload_code?{query}", patch)

    def upload_archive(self, tar: bytes) -> Archive:
        return cast(Archive, self.connection.upload("/api/files/upload_archive", tar))

    def _post(self, route: str, **body: object) -> Any:
        return self.connection.post(self._prefix + route, body)


def in_path(name: str) -> str:
    return quote(os.fsencode(name), safe="")
