"""What a request proves itself with, renewed when it expires or is refused."""

import asyncio
import contextlib
import json
import math
import os
import signal
import ssl
import tempfile
import time
from dataclasses import dataclass, field
from datetime import datetime

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.kubeconfig import Access, Pem, Plugin

_FILE_REREAD_SECONDS = 60
_EXPIRY_MARGIN_SECONDS = 10
_FAILURE_MEMORY_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Credential:
    tls: ssl.SSLContext
    token: str | None = field(repr=False)
    expires_at: float


@dataclass(frozen=True, slots=True, repr=False)
class _Issued:
    token: str | None = None
    certificate: Pem | None = None
    key: Pem | None = None
    expires_at: float = math.inf


class Credentials:
    def __init__(self, access: Access, *, plugin_patience_seconds: float = 30) -> None:
        self._access = access
        self._plugin_patience_seconds = plugin_patience_seconds
        self._lock = asyncio.Lock()
        self._current: Credential | None = None
        self._failure: tuple[float, str] | None = None

    async def current(self) -> Credential:
        async with self._lock:
            if self._current and time.time() < self._current.expires_at:
                return self._current
            # Those who queued behind a hung plugin share its failure instead of each waiting again.
            if self._failure and time.monotonic() < self._failure[0]:
                raise Unreachable(self._failure[1])
            try:
                self._current = await self._renew()
            except Unreachable as error:
                self._failure = (time.monotonic() + _FAILURE_MEMORY_SECONDS, str(error))
                raise
            return self._current

    def refused(self, credential: Credential) -> None:
        if self._current is credential:
            self._current = None

    async def _renew(self) -> Credential:
        access = self._access
        if access.plugin and not (access.token or access.token_file):
            issued = await _run(access.plugin, self._plugin_patience_seconds)
        elif access.token_file:
            token = (await asyncio.to_thread(_read, access.token_file)).decode(errors="replace")
            issued = _Issued(token.strip(), expires_at=time.time() + _FILE_REREAD_SECONDS)
        else:
            issued = _Issued(access.token)
        if issued.token and not (issued.token.isascii() and issued.token.isprintable()):
            raise Unreachable("The cluster's token has characters that a token can't have.")
        tls = await asyncio.to_thread(
            _tls, access, issued.certificate or access.certificate, issued.key or access.key
        )
        return Credential(tls, issued.token, issued.expires_at)


def _read(source: Pem) -> bytes:
    if isinstance(source, bytes):
        return source
    try:
        return source.read_bytes()
    except OSError as error:
        raise Unreachable(f"The credentials in {source} can't be read: {error.strerror}.") from None


def _tls(access: Access, certificate: Pem | None, key: Pem | None) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 it refuses the authorities of older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if access.skips_verification:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        elif access.authority is not None:
            tls.load_verify_locations(cadata=_read(access.authority).decode("ascii", "ignore"))
        elif access.server.startswith("https:"):
            tls.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise Unreachable("The cluster's certificate authority is not a PEM certificate.") from None
    if certificate:
        # `ssl` takes a key only from a file. This one is readable by us alone.
        with tempfile.NamedTemporaryFile() as file:
            file.write(_read(certificate) + b"\n" + _read(key or b""))
            file.flush()
            try:
                tls.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise Unreachable(
                    "The client certificate and its key are not a pair of unencrypted PEM files."
                ) from None
    return tls


async def _run(plugin: Plugin, patience_seconds: float) -> _Issued:
    """What the plugin prints is never quoted: it may hold a secret."""
    title = f'The credential plugin "{plugin.command}"'
    spec: dict[str, object] = {"interactive": False}
    if plugin.cluster_info:
        spec["cluster"] = plugin.cluster_info
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env={**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": json.dumps(info, default=str)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(f"{title} can't be started: {error.strerror}.") from None
    output = None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), patience_seconds)
    except TimeoutError:
        raise Unreachable(
            f"{title} did not finish in {patience_seconds:g}s. It may be waiting for a login."
        ) from None
    finally:
        if output is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
    if process.returncode:
        raise Unreachable(
            f"{title} exited with status {process.returncode}."
            " Run it as the server's user to see why."
        )
    try:
        return _issued(output)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Unreachable(f"{title} printed neither a token nor a certificate.") from None


def _issued(output: bytes) -> _Issued:
    status = json.loads(output)["status"]
    expires_at = math.inf
    if expiry := status.get("expirationTimestamp"):
        expires_at = datetime.fromisoformat(expiry).timestamp() - _EXPIRY_MARGIN_SECONDS
    token = (status.get("token") or "").strip() or None
    if token and not status.get("clientCertificateData"):
        return _Issued(token, expires_at=expires_at)
    certificate, key = status["clientCertificateData"], status["clientKeyData"]
    return _Issued(token, certificate.encode(), key.encode(), expires_at)
