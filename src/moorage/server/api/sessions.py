"""Routes into running jobs. `server/sessions.py` is loaded only for who opens one."""

import socket
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.types import Receive, Scope, Send

from moorage.control.errors import Refused
from moorage.server.api.context import TheActivity, TheCaller, TheControl, TheUser, reply
from moorage.server.api.doorway import TheDoorway
from moorage.server.proxy.inbound import SCOPE_KEY
from moorage.server.visits import Visit, check_entry, running_attempt
from moorage.spec.limits import MAX_AMOUNT
from moorage.wire.sessions import SshAccess

router = APIRouter()

Number = Annotated[int, Query(ge=0, le=MAX_AMOUNT)]


async def _visit(
    request: Request,
    control: TheControl,
    activity: TheActivity,
    caller: TheCaller,
    run_name: str,
    job_num: Number = 0,
    replica_num: Annotated[int | None, Query(ge=0, le=MAX_AMOUNT)] = None,
) -> Visit:
    if not (request.scope[SCOPE_KEY].wants_websocket and "sec-websocket-key" in request.headers):
        raise Refused("This route takes a WebSocket. A reverse proxy must pass upgrades on.")
    record = await control.find_run(caller, name=run_name)
    check_entry(control.state, caller.user, record.run)
    attempt = running_attempt(record, job_num, replica_num)
    return Visit(control, activity, caller.user, record.run, attempt)


TheVisit = Annotated[Visit, Depends(_visit)]


class _Session(Response):
    def __init__(self, visit: Visit, *, runs_command: bool, job: socket.socket | None = None):
        super().__init__(status_code=101)
        self._visit = visit
        self._runs_command = runs_command
        self._job = job

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from moorage.server import sessions

        talk: sessions.Talk = sessions.run_command if self._runs_command else sessions.hold
        if self._job:
            talk = partial(sessions.forward, self._job)
        key = Request(scope).headers["sec-websocket-key"]
        try:
            if not scope[SCOPE_KEY].transport.is_closing():
                await sessions.serve(scope[SCOPE_KEY], key, self._visit, talk)
        finally:
            if self._job:
                self._job.close()


@router.get("/api/project/{project}/sessions/exec", status_code=101)
async def run_command(visit: TheVisit) -> Response:
    """A WebSocket for one command."""
    await visit.record("exec")
    return _Session(visit, runs_command=True)


@router.get("/api/project/{project}/sessions/connect", status_code=101)
async def connect(visit: TheVisit, port: Annotated[int, Query(ge=1, le=65535)]) -> Response:
    """A WebSocket for one connection to a port of the job."""
    return _Session(visit, runs_command=False, job=await visit.connect(port))


@router.get("/api/project/{project}/sessions/hold", status_code=101)
async def hold(visit: TheVisit) -> Response:
    """A WebSocket that only counts as someone being connected."""
    return _Session(visit, runs_command=False)


@router.post("/api/users/get_ssh_access", response_model=SshAccess)
async def get_ssh_access(user: TheUser, doorway: TheDoorway) -> Response:
    hostname, port = doorway.address
    keys = doorway.endpoint.keys
    access = SshAccess(
        hostname=hostname, port=port, host_key=keys.host.public, private_key=keys.of(user).private
    )
    return reply(access)
