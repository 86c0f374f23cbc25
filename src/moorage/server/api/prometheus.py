"""The route that Prometheus scrapes."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from moorage.control.errors import Forbidden
from moorage.server.api.context import TheControl, TheUser

router = APIRouter()


@router.get("/metrics", response_class=PlainTextResponse)
async def get_server_metrics(control: TheControl, user: TheUser) -> Response:
    """The whole server, in Prometheus's text format. For global admins."""
    if not user.is_admin:
        raise Forbidden("Only a global admin may read the server's metrics.")
    # A server that is never scraped is spared the library's memory.
    from moorage.server.views.prometheus import CONTENT_TYPE, exposition

    return Response(exposition(control), media_type=CONTENT_TYPE)
