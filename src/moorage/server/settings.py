"""How one server is set up."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator

from moorage.control.policy import Policy
from moorage.server.backends.settings import Projects, ProjectSettings, read_projects
from moorage.server.errors import StartupError
from moorage.spec.base import Root
from moorage.spec.document import read_document
from moorage.spec.errors import Problem, SpecError
from moorage.spec.scalars import Duration, NonEmptyText, TimeLimit, at_least, matching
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


_Address = Annotated[
    str,
    matching(
        r"([A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:]+\])(:[1-9][0-9]{0,4})?",
        "a host with or without a port, such as ssh.example.com:2222",
    ),
    AfterValidator(_with_possible_port),
]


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
    """On the same host. 0 is any free one."""
    database_url: str | None = field(default=None, repr=False)
    """Of PostgreSQL. None is SQLite, in the data folder."""
    idle_exit_seconds: float | None = None
    """Set for the embedded server only."""


class _File(Root):
    default_image: NonEmptyText | None = None
    nvcc_image: NonEmptyText | None = None
    docker_image: NonEmptyText | None = None
    host_grace_period: Duration | None = None
    proxy_domain: _Domain | None = None
    ssh_address: _Address | None = None
    wake_timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    boot_timeout: Annotated[Duration, at_least(1, "1s")] | None = None
    abandoned_after: TimeLimit = None
    projects: tuple[ProjectSettings, ...] | None = None
    # A file that was copied from dstack may have these.
    encryption: Any = None
    default_permissions: Any = None
    plugins: Any = None

    def conflicts(self) -> Iterator[Problem]:
        if self.abandoned_after == 0:
            yield Problem(("abandoned_after",), "expected at least 1s, or off")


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
    if file.abandoned_after == "off":
        given["abandoned_after"] = None
    ours = given.keys() & {each.name for each in fields(Policy)}
    unused = [Problem((name,), "has no effect yet") for name in given.keys() - ours]
    projects, unused_backends = read_projects(file.projects or (), document, path.parent)
    for problem in document.locate(unused + unused_backends):
        logger.warning(problem.describe(document.source))
    return Policy(**{name: given[name] for name in ours}), projects
