"""Routes that the web console needs, and any client may use."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from moorage.control.access import ACCESS, require_member
from moorage.control.errors import Refused
from moorage.control.writer import BACKENDS, project_topic
from moorage.server.api.context import CLOSING, Body, TheActivity, TheCaller, TheControl, reply
from moorage.server.console.entrance import CODE_SECONDS, Entrance
from moorage.wire import console as wire

router = APIRouter()


class Redeem(Body):
    code: str


class WatchProject(Body):
    version: str | None = None
    timeout: Annotated[float, Field(ge=0, le=60)] = 30


@router.post("/api/console/get_addresses", response_model=wire.Addresses)
async def get_addresses(request: Request) -> Response:
    entrance, url = _entrance(request), request.url
    return reply(
        wire.Addresses(console_url=entrance.console_url(url), api_url=entrance.api_url(url))
    )


@router.post("/api/project/{project}/console/invite", response_model=wire.Invitation)
async def invite(request: Request, caller: TheCaller) -> Response:
    entrance = _entrance(request)
    code = entrance.issue(request.headers["authorization"].partition(" ")[2])
    url = f"{entrance.console_url(request.url)}/p/{caller.project.name}#code={code}"
    return reply(wire.Invitation(url=url, expires_in=CODE_SECONDS))


@router.post("/api/console/redeem", response_model=wire.Redeemed)
async def redeem(body: Redeem, request: Request) -> Response:
    """It needs no token."""
    if (token := _entrance(request).redeem(body.code)) is None:
        raise Refused("This link has been used or has expired. Run `moorage ui` for another.")
    return reply(wire.Redeemed(token=token))


@router.post("/api/project/{project}/watch", response_model=wire.Version)
async def watch_project(
    body: WatchProject, control: TheControl, caller: TheCaller, activity: TheActivity
) -> Response:
    """Answer once the project's version is not `version`, or after `timeout` seconds."""
    project_id = caller.project.id
    topics = (project_topic(project_id), BACKENDS, ACCESS, CLOSING)
    with control.writer.bell.listen(*topics) as changes, suppress(TimeoutError):
        async with asyncio.timeout(body.timeout):
            while control.version_of(project_id) == body.version and not activity.is_closing:
                await changes.wait()
                require_member(control.state, caller.user, caller.project)
    return reply(wire.Version(version=control.version_of(project_id)))


def _entrance(request: Request) -> Entrance:
    entrance: Entrance = request.app.state.entrance
    return entrance
