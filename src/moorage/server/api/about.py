"""The server itself."""

from fastapi import APIRouter, Response

from moorage import __version__
from moorage.server.api.context import TheControl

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
