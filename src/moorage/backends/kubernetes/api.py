"""Requests to one API server. aiohttp's exceptions end here."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import aiohttp

from moorage import __version__
from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.credentials import Credential, Credentials
from moorage.backends.kubernetes.kubeconfig import Access, read_access
from moorage.backends.kubernetes.settings import ClusterSettings

Json = dict[str, Any]
Params = Mapping[str, str | int] | Sequence[tuple[str, str | int]]
"""Pairs can repeat a name, as exec's `command` does."""

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30
_GOODBYE_SECONDS = 1
_MOST_TRIES = 6
_LONGEST_PAUSE_SECONDS = 10
_OVERLOADED = (429, 502, 503, 504)
# A silent peer is given up after 25 s. The first option has another name on macOS.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
# Quotas and admission refuse with 403 too, so only the authorizer's wording tells them apart.
_NO_RIGHT = re.compile(
    r'User "(?P<user>.*?)" cannot (?P<verb>\w+) resource "(?P<resource>.*?)" in API group ".*?"'
    r'(?: in the namespace "(?P<namespace>.*?)")?'
)
_GRANT = "Grant the rights in deploy/kubernetes/rbac.yml."


class ApiError(Exception):
    """The API server understood and refused. `reason` is its word, such as `AlreadyExists`."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message


class MissingRight(Unreachable):
    """RBAC forbids it."""


class Socket:
    """A WebSocket of binary frames. Iterating gives them until it closes."""

    def __init__(self, inner: aiohttp.ClientWebSocketResponse) -> None:
        self._inner = inner
        self.protocol = inner.protocol

    async def send(self, frame: bytes) -> None:
        try:
            await self._inner.send_bytes(frame)
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable("The connection to the pod broke.") from error

    async def receive(self) -> bytes | None:
        """None once it is closed, for whatever reason."""
        message = await self._inner.receive()
        return bytes(message.data) if message.type is aiohttp.WSMsgType.BINARY else None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (frame := await self.receive()) is not None:
            yield frame


class Api:
    """Paths are whole: `/api/v1/nodes`. Every method raises `ApiError` or `Unreachable`."""

    def __init__(self, access: Access, session: aiohttp.ClientSession) -> None:
        self.namespace = access.namespace
        self._access = access
        self._session = session
        self._credentials = Credentials(access)
        self._title = f"The cluster at {access.server}"

    async def call(
        self, method: str, path: str, body: object = None, *, params: Params | None = None
    ) -> Json:
        """A PATCH is a JSON merge patch."""
        data, headers = None, {}
        if body is not None:
            kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
            data, headers = json.dumps(body).encode(), {"Content-Type": kind}
        async with await self._request(method, path, params, data, headers) as response:
            content = await self._read(response)
        if (answer := _parse(content)) is None:
            raise Unreachable(f"{self._title} does not answer as a Kubernetes API server does.")
        return answer

    async def stream(self, path: str, params: Params | None = None) -> AsyncGenerator[bytes]:
        """A GET's body as it arrives, however long it is silent. One that is cut off raises."""
        async with self.open_stream(path, params) as chunks:
            async for chunk in chunks:
                yield chunk

    @asynccontextmanager
    async def open_stream(
        self, path: str, params: Params | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """`stream`, for a caller that must know when the server has accepted it."""

        async def chunks() -> AsyncIterator[bytes]:
            with self._translated():
                async for chunk in response.content.iter_any():
                    yield chunk

        response = await self._request("GET", path, params, None, {"Accept-Encoding": "identity"})
        async with response:
            yield chunks()

    @asynccontextmanager
    async def websocket(
        self, path: str, params: Params, protocols: Sequence[str]
    ) -> AsyncIterator[Socket]:
        inner = await self._upgrade(path, params, protocols)
        try:
            yield Socket(inner)
        finally:
            await _hang_up(inner)

    async def _request(
        self,
        method: str,
        path: str,
        params: Params | None,
        data: bytes | None,
        headers: Mapping[str, str],
    ) -> aiohttp.ClientResponse:
        tries = 0
        while True:
            tries += 1
            credential = await self._credentials.current()
            options = self._options(credential, params, headers)
            with self._translated():
                async with asyncio.timeout(_ANSWER_SECONDS):
                    response = await self._session.request(
                        method,
                        self._access.server + path,
                        data=data,
                        allow_redirects=False,
                        **options,
                    )
            if response.status < 300:
                return response
            async with response:
                status = _parse(await self._read(response)) or {}
            message = status.get("message") or f"HTTP {response.status} {response.reason}"
            error = ApiError(response.status, str(status.get("reason", "")), str(message))
            await self._prepare_retry(error, response.headers, credential, tries)

    async def _upgrade(
        self, path: str, params: Params, protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        tries = 0
        while True:
            tries += 1
            credential = await self._credentials.current()
            with self._translated():
                try:
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        inner: aiohttp.ClientWebSocketResponse = await self._session.ws_connect(
                            self._access.server + path,
                            protocols=protocols,
                            **self._options(credential, params, {}),
                        )
                    return inner
                except aiohttp.WSServerHandshakeError as refusal:
                    status = refusal.status
                    headers: Mapping[str, str] = refusal.headers or {}
            # aiohttp keeps no body of a refused handshake, so its status is all that we know.
            what = f"pods/{path.rpartition('/')[2]}"
            if status == 403:
                raise MissingRight(
                    f'The account may not use {what} in namespace "{self.namespace}". {_GRANT}'
                )
            reason = {400: "BadRequest", 404: "NotFound"}.get(status, "")
            error = ApiError(status, reason, f"{what} was refused with HTTP {status}")
            await self._prepare_retry(error, headers, credential, tries)

    async def _prepare_retry(
        self, error: ApiError, headers: Mapping[str, str], credential: Credential, tries: int
    ) -> None:
        """Return when it is time to ask again, or raise if that is pointless."""
        if error.status == 401:
            self._credentials.refused(credential)
            if tries == 1:
                return
            raise Unreachable(f"{self._title} refuses the credentials. They may have expired.")
        if error.status == 403 and (lack := _NO_RIGHT.search(error.message)):
            where = f'namespace "{lack["namespace"]}"' if lack["namespace"] else "the whole cluster"
            raise MissingRight(
                f'The account "{lack["user"]}" may not {lack["verb"]} {lack["resource"]}'
                f" in {where}. {_GRANT}"
            )
        pause = headers.get("Retry-After", "")
        is_invited = error.status == 429 or (error.status >= 500 and pause.isdecimal())
        if is_invited and tries < _MOST_TRIES:
            await asyncio.sleep(min(int(pause), _LONGEST_PAUSE_SECONDS) if pause.isdecimal() else 1)
        elif is_invited or error.status in _OVERLOADED:
            raise Unreachable(f"{self._title} is overloaded or starting.") from error
        else:
            raise error

    def _options(
        self, credential: Credential, params: Params | None, headers: Mapping[str, str]
    ) -> dict[str, Any]:
        bearer = {"Authorization": f"Bearer {credential.token}"} if credential.token else {}
        return {
            "params": params,
            "headers": {**headers, **bearer},
            "ssl": credential.tls,
            "server_hostname": self._access.tls_server_name,
            "proxy": self._access.proxy_url,
        }

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        with self._translated():
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await response.read()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            raise Unreachable(
                f"{self._title} shows a certificate that the kubeconfig does not trust."
            ) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"{self._title} does not answer.") from error


@asynccontextmanager
async def open_api(settings: ClusterSettings) -> AsyncIterator[Api]:
    """Read the kubeconfig. The cluster is not contacted until the first request."""
    access = await asyncio.to_thread(read_access, settings)
    async with aiohttp.ClientSession(
        # Each running job holds a stream open, and may be silent for days.
        connector=_Connector(limit=0, socket_factory=_socket_with_keepalive),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        headers={"User-Agent": f"moorage/{__version__}", "Accept": "application/json, */*"},
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Api(access, session)


class _Connector(aiohttp.TCPConnector):
    """uvloop drops what it has yet to decrypt when it reads a connection's end.

    So a slow reader would lose the last of a stream, unless nothing is read ahead of it.
    """

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        if set_limits := getattr(connection.transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)
        return connection


async def _hang_up(inner: aiohttp.ClientWebSocketResponse) -> None:
    """aiohttp alone would wait for ever to hand its goodbye to a pod that takes nothing in."""
    with ExitStack() as afterwards, suppress(OSError):
        if borrowed := inner.get_extra_info("socket"):
            with suppress(OSError):
                afterwards.callback(_shut_down, borrowed.dup())
        async with asyncio.timeout(_GOODBYE_SECONDS):
            await inner.close()


def _shut_down(line: socket.socket) -> None:
    with line, suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _socket_with_keepalive(address: aiohttp.AddrInfoType) -> socket.socket:
    new = socket.socket(*address[:3])
    new.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            new.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new


def _parse(content: bytes) -> Json | None:
    try:
        parsed = json.loads(content)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
