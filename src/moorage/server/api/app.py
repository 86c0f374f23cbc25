"""The REST API."""

from fastapi import Depends, FastAPI

from moorage import __version__
from moorage.control.control import Control
from moorage.server.api import (
    about,
    capacity,
    console,
    costs,
    doctor,
    drafts,
    events,
    fleets,
    gpus,
    listings,
    logs,
    metrics,
    projects,
    prometheus,
    queue,
    runs,
    secrets,
    sessions,
    uploads,
    usage,
    users,
    volumes,
    webhooks,
)
from moorage.server.api.addresses import check_address
from moorage.server.api.context import Activity
from moorage.server.api.gate import Gate
from moorage.server.api.refusals import handle_refusals
from moorage.server.console.entrance import Entrance
from moorage.server.ssh.endpoint import SshEndpoint


def create_app(
    control: Control, activity: Activity, ssh: SshEndpoint, entrance: Entrance
) -> FastAPI:
    # FastAPI's documentation pages load their scripts from other sites.
    app = FastAPI(title="Moorage", version=__version__, docs_url=None, redoc_url=None)
    app.router.dependencies.append(Depends(check_address))
    app.state.control = control
    app.state.activity = activity
    app.state.ssh = ssh
    app.state.entrance = entrance
    app.add_middleware(Gate, state=control.state, activity=activity)
    handle_refusals(app)
    for routes in (
        runs,
        drafts,
        queue,
        capacity,
        console,
        logs,
        sessions,
        metrics,
        prometheus,
        fleets,
        gpus,
        volumes,
        secrets,
        webhooks,
        uploads,
        doctor,
        events,
        projects,
        costs,
        usage,
        listings,
        users,
        about,
    ):
        app.include_router(routes.router)
    return app
