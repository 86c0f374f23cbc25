"""The server, and whoever is asking."""

from typing import Any

from fastapi import APIRouter, Request

from moorage import __version__
from moorage.server.api.context import TheUser
from moorage.server.api.doorway import TheDoorway

router = APIRouter()


@router.get("/healthcheck")
async def healthcheck() -> dict[str, str]:
    return {"status": "running"}


@router.post("/api/server/get_info")
async def get_info() -> dict[str, str]:
    return {"server_version": __version__}


@router.post("/api/users/get_my_user")
async def get_my_user(user: TheUser, request: Request, doorway: TheDoorway) -> dict[str, Any]:
    key = doorway.endpoint.keys.of(user)
    return {
        "id": user.id,
        "username": user.name,
        "created_at": user.created_at,
        "global_role": "admin" if user.is_admin else "user",
        "email": None,
        "active": True,
        "permissions": {"can_create_projects": user.is_admin},
        # Only its hash is stored, so this is the token that the caller sent.
        "creds": {"token": request.headers["authorization"].partition(" ")[2]},
        "ssh_public_key": key.public,
        "ssh_private_key": key.private,
    }
