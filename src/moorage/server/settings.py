"""How one server is set up."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from moorage.control.policy import Policy
from moorage.model.hardware import GIB
from moorage.model.units import duration
from moorage.server.backends.settings import Projects, ProjectSettings, read_projects
from moorage.server.errors import StartupError
from moorage.server.tls import Tls
from moorage.spec.base import Root
from moorage.spec.document import read_document
from moorage.spec.errors import Problem, SpecError
from moorage.spec.scalars import (
    Duration,
    NonEmptyText,
    Size,
    TimeLimit,
    as_flag,
    at_least,
    matching,
)
from moorage.spec.validation import expected
from moorage.wire.home import Home

logger = logging.getLogger(__name__)

_Domain = Annotated[
    str,
    matching(
        r"(?=.{1,253}$)([A-Za-z0-9][A-Za-z0-9-]*\.)*[A-Za-z][A-Za-z0-9-]*",
        "a domain with no scheme, port or wildcard, such as apps.example.com",
    ),
    AfterValidator(str.lower),
]


def _with_possible_port(address: str) -> str:
    _ = urlsplit(f"//{address}").port  # It raises `ValueError`.
    return address


_Origin = Annotated[
    str,
    matching(r"https?://[][A-Za-z0-9.:-]+/?", "a URL with no path, such as https://example.com"),
    AfterValidator(lambda url: url.rstrip("/").lower()),
]
_Address = Annotated[
    str,
    matching(
        r"([A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:]+\])(:[1-9][0-9]{0,4})?",
        "a host with or without a port, such as ssh.example.com:2222",
    ),
    AfterValidator(_with_possible_port),
]


def _network(text: str) -> str:
    try:
        return str(ip_network(text, strict=False))
    except ValueError:
        raise ValueError(expected("an address or a network, such as 10.0.0.0/8", text)) from None


def _unless_off(value: object) -> object:
    return None if as_flag(value) is False else value


_Bytes = Annotated[Size, AfterValidator(lambda gigabytes: round(gigabytes * GIB))]
_TIME_LIMITS = ("abandoned_after", "log_retention", "upload_retention", "event_retention")
_SHORTEST_UPLOAD_RETENTION_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Settings:
    home: Home
    host: str = "127.0.0.1"
    port: int = 0
    """0 is any free one."""
    token: str | None = field(default=None, repr=False)
    """The admin's. None keeps the last one, or makes one up."""
    has_local_fleet: bool = False
    ssh_port: int = 0
    console_port: int = 0
    """Both on the same host. 0 is any free one."""
    database_url: str | None = field(default=None, repr=False)
    """Of PostgreSQL. None is SQLite, in the data folder."""
    idle_exit_seconds: float | None = None
    """Set for the embedded server only."""
    tls: Tls | None = None


class _File(Root):
    default_image: NonEmptyText | None = None
    nvcc_image: NonEmptyText | None = None
    docker_image: NonEmptyText | None = None
    host_grace_period: Duration | None = None
    proxy_domain: _Domain | None = None
    ssh_address: _Address | None = None
    console_url: _Origin | None = None
    api_url: _Origin | None = None
    wake_timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    boot_timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    abandoned_after: TimeLimit = None
    trusted_proxies: tuple[Annotated[str, AfterValidator(_network)], ...] | None = None
    log_quota: Annotated[_Bytes | None, BeforeValidator(_unless_off)] = Policy().log_quota
    min_free_disk: _Bytes | None = None
    log_retention: TimeLimit = None
    upload_retention: TimeLimit = None
    event_retention: TimeLimit = None
    projects: tuple[ProjectSettings, ...] | None = None
    # A file that was copied from dstack may have these.
    encryption: Any = None
    default_permissions: Any = None
    plugins: Any = None

    def conflicts(self) -> Iterator[Problem]:
        if self.console_url and self.console_url == self.api_url:
            yield Problem(("console_url",), "must differ from api_url, where users' pages are")
        for name in _TIME_LIMITS:
            # An upload waits for its run while the user reads the plan.
            least = _SHORTEST_UPLOAD_RETENTION_SECONDS if name == "upload_retention" else 1
            if isinstance(seconds := getattr(self, name), int) and seconds < least:
                yield Problem((name,), f"expected at least {duration(least)}, or off")
        if self.log_quota is not None and self.log_quota < GIB // 1024:
            yield Problem(("log_quota",), "expected at least 1MB, or off")


def read_settings_file(path: Path) -> tuple[Policy, Projects]:
    """The server's `config.yml`, which need not exist."""
    try:
        document = read_document(str(path)) if path.exists() else None
        if document is None or document.data is None:
            return Policy(), {}
        file = document.parse(_File)
    except SpecError as error:
        raise StartupError(str(error)) from None
    given = {name: value for name, value in file if value is not None and name != "projects"}
    given |= {name: None for name in _TIME_LIMITS if given.get(name) == "off"}
    given["log_quota"] = file.log_quota
    ours = given.keys() & {each.name for each in fields(Policy)}
    unused = [Problem((name,), "has no effect yet") for name in given.keys() - ours]
    projects, unused_backends = read_projects(file.projects or (), document, path.parent)
    for problem in document.locate(unused + unused_backends):
        logger.warning(problem.describe(document.source))
    return Policy(**{name: given[name] for name in ours}), projects
