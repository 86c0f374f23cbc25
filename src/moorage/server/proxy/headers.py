"""Which headers pass the proxy, and which it sets. Names are in lower case."""

import time
from collections.abc import Iterable
from email.utils import formatdate
from functools import lru_cache
from urllib.parse import quote

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
# We write the first two ourselves, and answer the third.
_NOT_FROM_CLIENTS = _HOP_BY_HOP | {b"host", b"content-length", b"expect"}
# Matched with underscores as hyphens, which is how WSGI and CGI read them.
_ABOUT_THE_CLIENT = (b"x-forwarded-", b"x-real-ip", b"forwarded")
UPGRADE = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]


def for_replica(
    headers: Headers, *, host: bytes, address: bytes, scheme: bytes, stripped_prefix: bytes
) -> Headers:
    """A request's headers, less those that frame its body."""
    dropped = _with_named_hops(_NOT_FROM_CLIENTS, headers)
    passed = [(b"host", host)]
    passed += [
        header
        for header in headers
        if header[0] not in dropped
        and not header[0].replace(b"_", b"-").startswith(_ABOUT_THE_CLIENT)
    ]
    passed += [
        (b"x-forwarded-for", address),
        (b"x-forwarded-proto", scheme),
        (b"x-forwarded-host", host),
    ]
    if stripped_prefix:
        passed.append((b"x-forwarded-prefix", stripped_prefix))
    return passed


def for_client(status: int, headers: Headers) -> Headers:
    """A reply's headers, with one `Server` and one `Date`: the replica's if it has them."""
    dropped = _with_named_hops(_HOP_BY_HOP, headers)
    if status in (101, 204, 304):
        dropped |= {b"content-length"}
    missing = {b"server": b"moorage", b"date": _date(int(time.time()))}
    passed = []
    for header in headers:
        name = header[0]
        if name in dropped or (name in (b"server", b"date") and not missing.pop(name, None)):
            continue
        passed.append(header)
    passed += missing.items()
    return passed


def head(start_line: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([start_line, *map(b": ".join, headers), b"", b""])


def as_target(path: str) -> bytes:
    """A path from a configuration, as it may stand in a request's first line."""
    return quote(path, safe="/?&=%:@!$'()*+,;[]").encode()


def _with_named_hops(names: frozenset[bytes], headers: Headers) -> frozenset[bytes]:
    for name, value in headers:
        if name == b"connection" and value != b"keep-alive":
            names |= {each.strip() for each in value.lower().split(b",")}
    return names


@lru_cache(maxsize=1)
def _date(seconds: int) -> bytes:
    return formatdate(seconds, usegmt=True).encode()
