"""Where the console is, and the codes that sign a browser in to it."""

import secrets
from time import monotonic

from starlette.datastructures import URL

from moorage.control.policy import Policy

CODE_SECONDS = 120

_MOST_CODES = 1000


class Entrance:
    """A code stands in for a token in a URL, which histories and process lists would keep."""

    def __init__(self, policy: Policy, *, api_port: int, console_port: int) -> None:
        self._policy = policy
        self._api_port = api_port
        self._console_port = console_port
        self._tokens: dict[str, tuple[str, float]] = {}
        """By code, each with when it expires."""

    def console_url(self, asked: URL) -> str:
        return self._policy.console_url or _origin(asked, self._console_port)

    def api_url(self, asked: URL) -> str:
        return self._policy.api_url or _origin(asked, self._api_port)

    def issue(self, token: str) -> str:
        now, code = monotonic(), secrets.token_urlsafe(32)
        valid = [(each, kept) for each, kept in self._tokens.items() if kept[1] > now]
        self._tokens = dict([*valid[-_MOST_CODES:], (code, (token, now + CODE_SECONDS))])
        return code

    def redeem(self, code: str) -> str | None:
        token, expires_at = self._tokens.pop(code, (None, 0))
        return token if expires_at > monotonic() else None


def _origin(asked: URL, port: int) -> str:
    return str(asked.replace(port=port, path="", query=""))
