"""The server itself."""

from fastapi import APIRouter

from moorage import __version__

router = APIRouter()


@router.get("/healthcheck")
async def healthcheck() -> dict[str, str]:
    return {"status": "running"}


@router.post("/api/server/get_info")
async def get_info() -> dict[str, str]:
    return {"server_version": __version__}
