"""What every request passes before a route sees it: a token, and a limit on its size."""

from time import monotonic

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.control.state import State
from moorage.model.account import User, hash_token
from moorage.server.api.context import Activity
from moorage.server.api.refusals import refusal

MAX_BODY_BYTES = 4 * 1024**2

_OPEN_PATHS = frozenset({"/healthcheck", "/openapi.json", "/api/console/redeem"})
_TOO_LARGE = f"A request may be at most {MAX_BODY_BYTES // 1024**2}MB."


def token_owner(token: str, state: State) -> User | None:
    return state.user_with(hash_token(token))


class Gate:
    """Routes are closed unless listed, and no other's body is read for a stranger."""

    def __init__(self, app: ASGIApp, state: State, activity: Activity) -> None:
        self._app = app
        self._state = state
        self._activity = activity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        user = token_owner(token, self._state) if scheme.lower() == "bearer" else None
        if user:
            self._activity.last_request_at = monotonic()
        if user or scope["path"] in _OPEN_PATHS:
            await self._app({**scope, "user": user}, _limited(receive), send)
        else:
            answer = refusal(403, "The token is missing or not valid.", "invalid_credentials")
            await answer(scope, receive, send)


def _limited(receive: Receive) -> Receive:
    received_bytes = 0

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receive_within_limit
