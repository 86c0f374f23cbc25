"""The server, and whoever is asking."""

from typing import Any

from fastapi import APIRouter, Request, Response

from moorage import __version__
from moorage.server.api.context import TheControl, TheUser
from moorage.server.api.doorway import TheDoorway
from moorage.server.views.users import user_view

router = APIRouter()


@router.get("/healthcheck")
async def healthcheck(control: TheControl, response: Response) -> dict[str, str]:
    # A server that can't reach the database can't know that it is still the active one.
    if control.store.database.fault:
        response.status_code = 503
        return {"status": "no_database"}
    return {"status": "running"}


@router.post("/api/server/get_info")
async def get_info() -> dict[str, str]:
    return {"server_version": __version__}


@router.post("/api/users/get_my_user")
async def get_my_user(user: TheUser, request: Request, doorway: TheDoorway) -> dict[str, Any]:
    key = doorway.endpoint.keys.of(user)
    return {
        **user_view(user),
        # Only its hash is stored, so this is the token that the caller sent.
        "creds": {"token": request.headers["authorization"].partition(" ")[2]},
        "ssh_public_key": key.public,
        "ssh_private_key": key.private,
    }
