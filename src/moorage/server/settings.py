"""How one server is set up."""

import logging
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from moorage.control.policy import Policy
from moorage.spec.base import Root
from moorage.spec.document import read_document
from moorage.spec.errors import Problem, SpecError
from moorage.spec.scalars import Duration, NonEmptyText
from moorage.wire.home import Home

logger = logging.getLogger(__name__)


class StartupError(Exception):
    """The server can't start. The message is for users."""


@dataclass(frozen=True, slots=True)
class Settings:
    home: Home
    host: str = "127.0.0.1"
    port: int = 0
    """0 is any free one."""
    token: str | None = field(default=None, repr=False)
    """The admin's. None keeps the last one, or makes one up."""
    has_local_fleet: bool = False
    idle_exit_seconds: float | None = None
    """Set for the embedded server only."""


class _File(Root):
    default_image: NonEmptyText | None = None
    nvcc_image: NonEmptyText | None = None
    docker_image: NonEmptyText | None = None
    host_grace_period: Duration | None = None
    # A file that was copied from dstack has these.
    projects: Any = None
    encryption: Any = None
    default_permissions: Any = None
    plugins: Any = None


def read_policy(path: Path) -> Policy:
    """From the server's `config.yml`, which need not exist."""
    try:
        document = read_document(str(path)) if path.exists() else None
        if document is None or document.data is None:
            return Policy()
        given = {name: value for name, value in document.parse(_File) if value is not None}
    except SpecError as error:
        raise StartupError(str(error)) from None
    ours = given.keys() & {each.name for each in fields(Policy)}
    for unused in document.locate(
        Problem((name,), "has no effect yet") for name in given.keys() - ours
    ):
        logger.warning(unused.describe(document.source))
    return Policy(**{name: given[name] for name in ours})
