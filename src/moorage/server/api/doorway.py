"""How the client that is asking reaches runs by SSH."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request

from moorage.control.bootstrap import LOCAL
from moorage.model.account import User
from moorage.server.ssh.endpoint import SshEndpoint
from moorage.wire import runs as wire
from moorage.wire.sessions import ssh_user


class Doorway:
    def __init__(self, request: Request) -> None:
        self.endpoint: SshEndpoint = request.app.state.ssh
        self._request = request
        self._is_dstack = "x-api-version" in request.headers

    @property
    def address(self) -> tuple[str, int]:
        return self.endpoint.address_for(self._request.url.hostname or "localhost")

    def into(self, run: wire.Run) -> wire.Run:
        hostname, port = self.address
        name = run["run_spec"]["run_name"]
        for job in run["jobs"]:
            place = (job["job_spec"]["job_num"], job["job_spec"]["replica_num"])
            user = ssh_user(run["project_name"], name, place)
            for latest in job["job_submissions"][-1:]:
                job["job_connection_info"] = {
                    "sshproxy_hostname": hostname,
                    "sshproxy_port": port,
                    "sshproxy_upstream_id": UUID(latest["id"]).hex,
                    "proxied_ssh_command": ["ssh", f"{user}@{hostname}", "-p", str(port)],
                }
        caller: User = self._request.user
        is_outdated = datetime.fromisoformat(run["submitted_at"]) < caller.token_issued_at
        # dstack's client uses the caller's key only if the run names it. Others are spared the
        # memory that the cryptography takes.
        if self._is_dstack and (is_outdated or not run["run_spec"]["ssh_key_pub"]):
            run["run_spec"]["ssh_key_pub"] = self.endpoint.keys.of(caller).public
        return run

    def into_plan(self, plan: wire.RunPlan) -> wire.RunPlan:
        """dstack's client binds a plan's ports, which a job on its own machine then could not."""
        client = self._request.client
        is_here = client is not None and client.host in ("127.0.0.1", "::1")
        if self._is_dstack and is_here and plan["decision"] and plan["decision"]["fleet"] == LOCAL:
            for spec in (each["job_spec"] for each in plan["job_plans"]):
                apps = spec["app_specs"]
                spec["app_specs"] = [a for a in apps if a["map_to_port"] not in (None, a["port"])]
        return plan


async def _doorway(request: Request) -> Doorway:
    return Doorway(request)


TheDoorway = Annotated[Doorway, Depends(_doorway)]
