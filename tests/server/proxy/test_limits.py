"""Which rate limit applies, and when it lets a request through."""

import pytest

from moorage.server.proxy.limits import Limiter, key_of, limits_on
from moorage.spec.serving import RateLimit

LIMITS = [RateLimit(prefix=prefix, rps=1) for prefix in ("/api/", "/api/login", "/free")]
PATHS = {
    "no prefix": ("/api", "", []),
    "the longest prefix": ("/api/login/now", "", ["/api/login"]),
    "a shorter one": ("/api/log", "", ["/api/"]),
    "doubled slashes": ("//api///login", "", ["/api/login"]),
    "escapes": ("/%61pi%2flogin", "", ["/api/login"]),
    "backslashes": ("/api\\login", "", ["/api/login"]),
    "dots that lead in": ("/a/%2e%2e/../api/.", "", ["/api/"]),
    "dots that lead out": ("/api/login/../../free", "", ["/api/login", "/free"]),
    "dots through our own prefix": ("/../app/api/login", "/proxy/app", ["/api/login"]),
}


@pytest.mark.parametrize(("path", "mount", "prefixes"), PATHS.values(), ids=list(PATHS))
def test_the_limits_on_a_path(path, mount, prefixes):
    assert [limit.prefix for limit in limits_on(LIMITS, path, mount)] == prefixes


KEYS = {
    "one": ([(b"x-key", b"a")], b"a"),
    "none": ([], b""),
    "two": ([(b"x-key", b"a"), (b"x-key", b"b")], b""),
}


@pytest.mark.parametrize(("headers", "key"), KEYS.values(), ids=list(KEYS))
def test_a_header_as_the_key(headers, key):
    limit = RateLimit.model_validate({"rps": 1, "key": {"type": "header", "header": "X-Key"}})
    assert key_of(limit, b"address", headers) == key


RATES = {
    "one at a time": (0, [0, 0, 0.4, 0.5], [0, 0.5, 0.1, 0]),
    "a burst comes on top": (2, [0, 0, 0, 0], [0, 0, 0, 0.5]),
    "a burst comes back at the rate": (1, [0, 0, 0.5, 0.5], [0, 0, 0, 0.5]),
    "idleness saves up no more than the burst": (1, [0, 99, 99, 99], [0, 0, 0, 0.5]),
}


@pytest.mark.parametrize(("burst", "times", "waits"), RATES.values(), ids=list(RATES))
def test_two_a_second(burst, times, waits):
    limiter, limit = Limiter(), RateLimit(rps=2, burst=burst)
    assert [round(limiter.admit("run", limit, b"", now), 3) for now in times] == waits


def test_the_key_unseen_for_longest_is_forgotten_first():
    limiter, limit = Limiter(max_keys=2), RateLimit(rps=1)
    keys = [b"a", b"b", b"a", b"c", b"a", b"b"]
    refused = [bool(limiter.admit("run", limit, key, 0)) for key in keys]
    assert refused == [False, False, True, False, True, False]
