"""One request to a webhook. aiohttp's exceptions quote the URL, so they end here."""

import errno
import os
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import aiohttp
from yarl import URL

from moorage import __version__
from moorage.control.outbox import Failure

_HEADERS = {"Content-Type": "application/json", "User-Agent": f"moorage/{__version__}"}


async def request(url: str, body: str) -> Failure | None:
    """The reply's body is never read: it may be endless, repeat the URL, or be a private page."""
    try:
        async with (
            aiohttp.ClientSession(headers=_HEADERS, auto_decompress=False) as session,
            # As it was given, since it may be signed.
            session.post(URL(url, encoded=True), data=body, allow_redirects=False) as reply,
        ):
            status, retry_after = reply.status, reply.headers.get("Retry-After", "")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Failure(_fault(error))
    if 200 <= status < 300:
        return None
    fault = f"answered with status {status}"
    if 300 <= status < 400:
        fault += ", and redirects are not followed"
    return Failure(fault, status, _seconds_in(retry_after))


def _fault(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return "shows a certificate that the server does not trust"
        case aiohttp.ClientSSLError():
            return "could not agree on TLS"
        case aiohttp.ClientConnectorDNSError():
            return "could not be found in the DNS"
        case aiohttp.ClientConnectorError(errno=int(number)) if number in errno.errorcode:
            return f"could not be reached ({os.strerror(number).lower()})"
        case aiohttp.ClientConnectorError():
            return "could not be reached"
        case ValueError():
            return "has a URL that can't be used"
        case _:
            return "gave no valid HTTP reply"


def _seconds_in(retry_after: str) -> float:
    """It is a number of seconds, or a date."""
    with suppress(ValueError, TypeError, OverflowError):
        if retry_after.isdecimal():
            return float(retry_after)
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0
