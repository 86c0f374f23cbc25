"""The route that checks the server and its backends."""

from dataclasses import asdict

from fastapi import APIRouter, Response

from moorage.control.checkup import check_up
from moorage.server.api.context import TheCaller, TheControl, reply
from moorage.wire.doctor import Finding

router = APIRouter()


@router.post("/api/project/{project}/doctor", response_model=list[Finding])
async def doctor(control: TheControl, caller: TheCaller) -> Response:
    findings = await check_up(control, caller.project.id, by_admin=caller.user.is_admin)
    return reply([asdict(finding) for finding in findings])
