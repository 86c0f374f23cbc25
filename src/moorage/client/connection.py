"""HTTP to a server, on the standard library, which loads faster than any other client."""

import hashlib
import json
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from moorage.client.errors import ClientError, NotFound, Refused, ServerUnreachable
from moorage.client.settings import Login
from moorage.wire.errors import NOT_FOUND
from moorage.wire.home import Home

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 90
_PAGE_SIZE = 1000
# OpenSSL's codes and words.
_NO_ISSUER = (2, 18, 19, 20, 21)
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


class Connection:
    def __init__(self, home: Home, login: Login | None) -> None:
        """Without a login it uses the server of `home`, which it starts when there is none."""
        self._home = home
        self._login = login
        # The embedded server is no stand-in for one that was run by hand and has gone.
        self._may_start_server = True

    @property
    def url(self) -> str:
        return (self._login or self._login_at_home()).url.rstrip("/")

    @property
    def login(self) -> Login | None:
        """None for the server of this home."""
        return self._login

    @property
    def token_file(self) -> Path | None:
        """Where the token is kept, if that is with a server of this home."""
        return None if self._login else self._home.token

    def get(self, path: str) -> Any:
        with self._request(path, None, "application/json") as response:
            return _parse(response)

    def post(self, path: str, body: object) -> Any:
        with self.open(path, body) as response:
            return _parse(response)

    def pages(
        self, path: str, query: dict[str, Any], cursor: dict[str, str], limit: int | None = None
    ) -> Iterator[Any]:
        """`cursor` names the field of the last row that each parameter takes."""
        left = float("inf") if limit is None else limit
        while (size := int(min(left, _PAGE_SIZE))) > 0:
            rows = self.post(path, query | {"limit": size})
            yield from rows
            if len(rows) < size:
                return
            left -= size
            query = query | {name: rows[-1][field] for name, field in cursor.items()}

    def upload(self, path: str, data: bytes) -> Any:
        """Send a form with one file, named by its hash."""
        sha256 = hashlib.sha256(data).hexdigest()
        head = f'--{sha256}\r\nContent-Disposition: form-data; name="file"; filename="{sha256}"'
        form = f"{head}\r\n\r\n".encode() + data + f"\r\n--{sha256}--\r\n".encode()
        with self._request(path, form, f"multipart/form-data; boundary={sha256}") as response:
            return _parse(response)

    def open(self, path: str, body: object) -> AbstractContextManager[HTTPResponse]:
        return self._request(path, json.dumps(body).encode(), "application/json")

    def upgrade(self, path: str, headers: dict[str, str]) -> tuple[socket.socket, BufferedReader]:
        """A connection that has left HTTP, and its reader, which may have read ahead."""
        with self._exchange(path, None, {"Connection": "Upgrade", **headers}, 101) as (http, reply):
            taken = http.sock, reply.fp
            # Or else leaving the block would close both.
            http.sock, reply.fp = None, BufferedReader(BytesIO())
            return taken

    @contextmanager
    def _request(self, path: str, body: bytes | None, content_type: str) -> Iterator[HTTPResponse]:
        with self._exchange(path, body, {"Content-Type": content_type}, 200) as (_, response):
            yield response

    @contextmanager
    def _exchange(
        self, path: str, body: bytes | None, headers: dict[str, str], status: int
    ) -> Iterator[tuple[HTTPConnection, HTTPResponse]]:
        url, token = self._login or self._login_at_home()
        if not (token.isascii() and token.isprintable()):
            raise ClientError("The token has a line break, or a character that is not ASCII.")
        headers = {"Authorization": f"Bearer {token}", **headers}
        try:
            with closing(_connect(url, None if self._login else self._home.certificate)) as http:
                root = quote(os.fsencode(urlsplit(url).path.rstrip("/")), safe="/%")
                http.request("GET" if body is None else "POST", root + path, body, headers)
                response = http.getresponse()
                if response.status != status:
                    raise _refusal(response, url)
                yield http, response
        except (OSError, HTTPException) as error:
            reason = None if isinstance(error, ssl.SSLError) else getattr(error, "strerror", None)
            reason = reason or "the connection broke"
            raise ServerUnreachable(f"Cannot reach the server at {url}: {reason}.") from None

    def _login_at_home(self) -> Login:
        address = self._home.find_server()
        if address is None and not self._may_start_server:
            raise ServerUnreachable(f"The server of {self._home.path} has stopped.")
        if address is None:
            from moorage.client.embedded import ensure_server

            address = ensure_server(self._home)
        self._may_start_server = address.is_embedded
        return Login(address.url, self._home.token.read_text().strip())


def _connect(url: str, pinned: Path | None) -> HTTPConnection:
    def secure(host: str, port: int | None, *, timeout: float) -> HTTPConnection:
        return HTTPSConnection(host, port, timeout=timeout, context=_trusting(pinned))

    try:
        parts = urlsplit(url)
        kind: Any = {"http": HTTPConnection, "https": secure}[parts.scheme]
        http: HTTPConnection = kind(parts.hostname or "", parts.port, timeout=_CONNECT_SECONDS)
        http.connect()
    except ssl.SSLCertVerificationError as error:
        cause = error.verify_message.rstrip(".")
        advice = " Name its authority's file in SSL_CERT_FILE." * (error.verify_code in _NO_ISSUER)
        raise ClientError(f"The certificate of {url} is not trusted: {cause}.{advice}") from None
    except ssl.SSLError as error:
        if error.reason not in _NOT_TLS:
            raise
        raise ClientError(f"The server at {url} does not speak TLS. Try http://.") from None
    except (KeyError, ValueError):
        raise ClientError(f'"{url}" is not a server\'s URL, such as http://host:3000.') from None
    http.sock.settimeout(_REPLY_SECONDS)
    return http


def _trusting(pinned: Path | None) -> ssl.SSLContext:
    """The server of this home is known by its very certificate, which need not name loopback."""
    context = ssl.create_default_context(cafile=pinned)
    if pinned:
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _parse(response: HTTPResponse) -> Any:
    try:
        return json.loads(response.read())
    except ValueError:
        raise ClientError("The server's answer is not JSON. Is it a Moorage server?") from None


def _refusal(response: HTTPResponse, url: str) -> ClientError:
    try:
        body = json.loads(response.read())
        message = "\n".join(_sentence(detail) for detail in body["detail"])
    except (ValueError, LookupError, TypeError, AttributeError):
        kind = ServerUnreachable if response.status in (502, 503, 504) else ClientError
        return kind(f"The server at {url} answered {response.status} {response.reason}.")
    if response.status == 503:
        return ServerUnreachable(message)
    if any(detail.get("code") == NOT_FOUND for detail in body["detail"]):
        return NotFound(message)
    return Refused(message, body.get("problems", ()))


def _sentence(detail: dict[str, Any]) -> str:
    field = ".".join(map(str, detail.get("loc", ())[1:]))
    return f"{field}: {detail['msg']}" if field else str(detail["msg"])
