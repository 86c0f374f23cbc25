"""Requests to Docker or Podman. Secrets travel in them, and so stay off every command line."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
from typing import IO, Any, Iterator, Mapping
from urllib.parse import quote, urlencode

_GREETING_TIMEOUT_SECONDS = 10
# A busy disk or a cold GPU driver can hold a healthy engine up for minutes.
_TIMEOUT_SECONDS = 600
_UPLOAD_BLOCK_BYTES = 256 * 1024


class EngineDown(Exception):
    """The message is a clause, such as "Docker is not running"."""


class EngineError(Exception):
    """The engine answered, and the message is its reason for saying no."""

    def __init__(self, reason: str, status: int = 500) -> None:
        super().__init__(" ".join(reason.split()).rstrip("."))
        self.status = status


class Engine:
    """Each request has a connection of its own, so a forked child can use this too."""

    def __init__(self, address: str, name: str) -> None:
        """Greet the engine. `name` is what to call it until it has introduced itself."""
        self.name = name
        self._address = address
        self._prefix = ""
        self._unanswered: list[socket.socket] = []
        try:
            with self.open("GET", "/_ping", timeout_seconds=_GREETING_TIMEOUT_SECONDS) as answer:
                self.name = "Podman" if "Libpod-Api-Version" in answer.headers else "Docker"
                # The oldest version that an engine accepts moves, and what we use is in them all.
                self._prefix = f"/v{answer.headers['Api-Version']}"
        except EngineError as error:
            raise EngineDown(f"{name} is not working: {error}") from None

    @property
    def is_podman(self) -> bool:
        return self.name == "Podman"

    def call(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        """Send JSON, and return the JSON of the answer, if it has any."""
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        with self.open(method, path, query, content, headers) as answer:
            return json.loads(answer.read().strip() or "null")

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        timeout_seconds: float | None = _TIMEOUT_SECONDS,
    ) -> Iterator[http.client.HTTPResponse]:
        """An answer to read at leisure. Leaving the block hangs up, which cancels a pull."""
        connection = http.client.HTTPConnection("engine", blocksize=_UPLOAD_BLOCK_BYTES)
        with self._watching(), contextlib.closing(connection):
            connection.sock = self._connect(timeout_seconds)
            with contextlib.suppress(BrokenPipeError):  # It may refuse before it has read all.
                connection.request(method, self._locate(path, query), body, dict(headers or {}))
            with connection.getresponse() as answer:
                _check(answer)
                yield answer

    def send(self, method: str, path: str, **query: str) -> None:
        """Make a request without waiting for its answer. Hanging up could cancel it."""
        with self._watching():
            line = self._connect(_TIMEOUT_SECONDS)
            self._unanswered.append(line)
            line.sendall(self._format_head(method, path, query, 0, "Connection: close"))

    def upgrade(self, path: str, body: bytes = b"", **query: str) -> socket.socket:
        """Turn a request into a stream that runs both ways."""
        headers = ("Connection: Upgrade", "Upgrade: tcp", "Content-Type: application/json")
        head = self._format_head("POST", path, query, len(body), *headers)
        with self._watching(), self._connect(_TIMEOUT_SECONDS) as stream:
            stream.sendall(head + body)
            with http.client.HTTPResponse(stream) as answer:
                # A buffer would swallow the first bytes of the stream along with the headers.
                answer.fp.close()
                answer.fp = stream.makefile("rb", buffering=0)  # type: ignore[assignment]
                answer.begin()
                _check(answer)
            return stream.dup()

    def _format_head(
        self, method: str, path: str, query: Mapping[str, str], body_bytes: int, *more: str
    ) -> bytes:
        first = f"{method} {self._locate(path, query)} HTTP/1.1"
        length = f"Content-Length: {body_bytes}"
        return "\r\n".join((first, "Host: engine", length, *more, "", "")).encode()

    def _locate(self, path: str, query: Mapping[str, str] | None) -> str:
        # Podman's own routes are versioned by its releases.
        prefix = "/v4.0.0" if path.startswith("/libpod/") else self._prefix
        return f"{prefix}{quote(path, safe='/:@')}?{urlencode(query or {})}"

    def _connect(self, timeout_seconds: float | None) -> socket.socket:
        with contextlib.ExitStack() as on_failure:
            line = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            line.settimeout(timeout_seconds)
            try:
                line.connect(self._address)
            except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
                raise EngineDown(f"{self.name} is not running") from None
            except OSError as error:
                reason = f"{self._address}: {error.strerror or error}"
                raise EngineDown(f"{self.name} can't be reached at {reason}") from None
            on_failure.pop_all()
        return line

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except socket.timeout:
            raise EngineDown(f"{self.name} does not answer") from None
        except (ConnectionError, http.client.HTTPException):
            raise EngineDown(f"{self.name} broke off its answer") from None


def _check(answer: http.client.HTTPResponse) -> None:
    if answer.status >= 300:
        reason = answer.read().decode(errors="replace")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            reason = json.loads(reason)["message"]
        raise EngineError(reason or answer.reason, answer.status)
