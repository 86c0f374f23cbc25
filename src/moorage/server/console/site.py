"""What the console's port answers: its files and the API, and never a user's service."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

STATIC = Path(__file__).with_name("static")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]


class Site:
    def __init__(self, api: ASGIApp) -> None:
        self._api = api
        self._files = Starlette(
            routes=[
                Mount("/static", StaticFiles(directory=STATIC)),
                Route("/", _page),
                Route("/p/{view:path}", _page),
            ],
            middleware=[Middleware(GZipMiddleware, compresslevel=5)],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), *_HEADERS]}
            await send(message)

        is_api = scope["path"].startswith("/api/") or scope["path"] == "/healthcheck"
        await (self._api if is_api else self._files)(scope, receive, send_guarded)


async def _page(_: Request) -> Response:
    return FileResponse(STATIC / "index.html")
