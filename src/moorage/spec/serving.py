"""How a service is scaled, probed, limited and offered as a model."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from moorage.spec.base import Model, pick
from moorage.spec.errors import Problem
from moorage.spec.scalars import (
    Count,
    Duration,
    PositiveCount,
    PositiveNumber,
    at_least,
    matching,
    read_with,
)
from moorage.spec.validation import expected


def _window(seconds: int) -> int:
    if seconds not in (30, 60, 300):
        raise ValueError(f"expected 30s, 60s or 300s, got {seconds}s")
    return seconds


def _probe_url(url: str) -> str:
    if not url.startswith("/") or not url.isprintable():
        raise ValueError(expected('a path that starts with "/", on one line', url))
    return url


def _rate(rps: float) -> float:
    if rps < 1 / 60:
        raise ValueError(expected("at least one request a minute (0.017)", rps))
    return rps


class Scaling(Model):
    """Keeps as many replicas as the load needs, within `replicas`."""

    metric: Literal["rps"]
    """Requests per second."""
    target: PositiveNumber
    """The load that one replica should carry."""
    window: Annotated[Duration, AfterValidator(_window)] | None = None
    """What the load is averaged over: 30s, 60s or 300s. 60s if unset."""
    scale_up_delay: Duration = 300
    """The least time from one change to adding replicas. Leaving zero is immediate."""
    scale_down_delay: Duration = 600
    """The least time from one change to removing replicas."""


class Header(Model):
    """An HTTP header."""

    name: Annotated[str, Field(min_length=1, max_length=256)]
    """Its name."""
    value: Annotated[str, Field(min_length=1, max_length=2048)]
    """Its value."""


class Probe(Model):
    """A check that a replica is ready for requests."""

    type: Literal["http"]
    """The kind of check."""
    url: Annotated[str, Field(max_length=2048), AfterValidator(_probe_url)] | None = None
    """The path to request. `/` if unset."""
    method: Literal["get", "post", "put", "delete", "patch", "head"] | None = None
    """`get` if unset."""
    headers: Annotated[tuple[Header, ...], Field(max_length=16)] = ()
    """Up to 16 headers."""
    body: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    """The request's body. Not with `get` or `head`."""
    timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    """From 1s to 5m. 10s if unset."""
    interval: Annotated[Duration, at_least(1, "1s")] | None = None
    """The time between checks. 15s if unset."""
    ready_after: PositiveCount | None = None
    """How many successes in a row make a replica ready. 1 if unset."""
    until_ready: bool | None = None
    """Stop checking once the replica is ready."""

    @property
    def timeout_seconds(self) -> int:
        return self.timeout or 10

    @property
    def interval_seconds(self) -> int:
        return self.interval or 15

    def conflicts(self) -> Iterator[Problem]:
        if self.body is not None and self.method in ("get", "head"):
            yield Problem(("body",), f"a {self.method} request cannot have one")


class ByIpAddress(Model):
    """Counts requests by the client's address."""

    type: Literal["ip_address"] = "ip_address"
    """The kind of key."""


class ByHeader(Model):
    """Counts requests by the value of a header."""

    type: Literal["header"] = "header"
    """The kind of key."""
    header: Annotated[str, matching(r"[A-Za-z0-9_-]{1,500}", "a header's name")]
    """The header's name."""


def _rate_limit_key(value: object) -> Model:
    return pick("type", {"ip_address": ByIpAddress, "header": ByHeader}, value)


RateLimitKey = Annotated[ByIpAddress | ByHeader, read_with(_rate_limit_key, ByIpAddress | ByHeader)]
_Prefix = Annotated[
    str, matching(r"/[^\s\\{}]{0,4093}", 'a path that starts with "/", such as /v1')
]


class RateLimit(Model):
    """A limit on requests. The longest matching prefix applies."""

    prefix: _Prefix = "/"
    """The paths that it covers."""
    key: RateLimitKey = Field(default_factory=ByIpAddress)
    """What requests are counted by. The client's address if unset."""
    rps: Annotated[PositiveNumber, AfterValidator(_rate)]
    """Requests per second; at least one a minute."""
    burst: Count = 0
    """How many more may come at once."""


class OpenAiModel(Model):
    """A model that the service serves with OpenAI's API. Shorthand: its name."""

    shorthand = ("string",)

    type: Literal["chat"] = "chat"
    """The kind of model."""
    name: str
    """What clients ask for."""
    format: Literal["openai"]
    """The API that the service speaks."""
    prefix: str = "/v1"
    """Where the service has that API."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value, "format": "openai"} if isinstance(value, str) else value


class TgiModel(Model):
    """A model that the service serves with Text Generation Inference's API. Moorage refuses it."""

    type: Literal["chat"] = "chat"
    """The kind of model."""
    name: str
    """What clients ask for."""
    format: Literal["tgi"]
    """The API that the service speaks."""
    chat_template: str | None = None
    """The Jinja template that turns messages into a prompt."""
    eos_token: str | None = None
    """The token that ends a reply."""


def _served_model(value: object) -> Model:
    if isinstance(value, str):
        return OpenAiModel.model_validate(value)
    return pick("format", {"openai": OpenAiModel, "tgi": TgiModel}, value)


ServedModel = Annotated[OpenAiModel | TgiModel, read_with(_served_model, OpenAiModel | TgiModel)]
