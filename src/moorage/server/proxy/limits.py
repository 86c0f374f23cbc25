"""A service's `rate_limits`."""

import posixpath
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote

from moorage.server.proxy.headers import Headers
from moorage.spec.serving import ByHeader, RateLimit

MAX_KEYS = 50_000


def limits_on(limits: Sequence[RateLimit], path: str, mount: str = "") -> list[RateLimit]:
    """The longest prefix of the path as it is written, and of the path as it resolves.

    We can't know which of the two the application goes by. `mount` is our own prefix, where the
    application gets that too.
    """
    decoded = unquote(path)
    found: list[RateLimit] = []
    for reading in (decoded, _resolved(mount + decoded).removeprefix(mount) or "/"):
        matching = (each for each in limits if reading.startswith(_prefix(each.prefix)))
        limit = max(matching, key=lambda each: len(_prefix(each.prefix)), default=None)
        if limit and not (found and found[0] is limit):
            found.append(limit)
    return found


def key_of(limit: RateLimit, address: bytes, headers: Headers) -> bytes:
    """Requests that lack the header, or repeat it, are all counted together."""
    if not isinstance(limit.key, ByHeader):
        return address
    wanted = limit.key.header.lower().encode()
    values = [value for name, value in headers if name == wanted]
    return values[0] if len(values) == 1 else b""


class Limiter:
    """Keeps one time for each key: when its requests so far will have been paid off."""

    def __init__(self, max_keys: int = MAX_KEYS) -> None:
        self._max_keys = max_keys
        self._paid_at: OrderedDict[int, float] = OrderedDict()

    def admit(self, run_id: str, limit: RateLimit, key: bytes, now: float) -> float:
        """Count a request and return 0, or else return the seconds until there is room for it."""
        # Python salts this hash, and it makes a long key as cheap to keep as a short one.
        slot = hash((run_id, limit.prefix, key))
        paid_at = max(self._paid_at.pop(slot, now), now)
        wait_seconds = max(paid_at - now - limit.burst / limit.rps - 1e-6, 0)
        self._paid_at[slot] = paid_at if wait_seconds else paid_at + 1 / limit.rps
        while len(self._paid_at) > self._max_keys or next(iter(self._paid_at.values()), now) < now:
            self._paid_at.popitem(last=False)
        return wait_seconds


def _resolved(path: str) -> str:
    path = path.replace("\\", "/")
    resolved = posixpath.normpath("/" + path.lstrip("/"))
    return resolved.rstrip("/") + "/" if path.endswith(("/", "/.", "/..")) else resolved


@lru_cache(maxsize=1024)
def _prefix(written: str) -> str:
    return _resolved(unquote(written))
