"""`type: dev-environment`."""

import re
from collections.abc import Iterator
from typing import Literal

from moorage.spec.errors import Problem
from moorage.spec.ports import Port
from moorage.spec.runs import BaseRun
from moorage.spec.scalars import TimeLimit
from moorage.spec.validation import expected

_WINDSURF_VERSION = re.compile(r"[^@]+@[0-9a-f]+")


class DevEnvironment(BaseRun):
    """A machine to work on, over SSH or from an editor."""

    hints = {**BaseRun.hints, "commands": 'Start-up commands go in "init".'}

    type: Literal["dev-environment"] = "dev-environment"
    ide: Literal["vscode", "cursor", "windsurf", "zed"] | None = None
    """The editor to print a link for. SSH only if unset."""
    version: str | None = None
    """The editor's version; `version@commit` for `windsurf`. Moorage refuses it."""
    init: tuple[str, ...] = ()
    """Shell commands to run at the start."""
    ports: tuple[Port, ...] = ()
    """Ports to forward while attached."""
    inactivity_duration: TimeLimit = None
    """Stop after this long without an SSH connection. `off` if unset. Not with `dstack`."""

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        if self.entrypoint is not None:
            yield Problem(("entrypoint",), 'a dev environment has none; use "init" for commands')
        if self.version:
            if self.ide is None:
                yield Problem(("version",), 'needs "ide"')
            elif self.ide == "windsurf" and not _WINDSURF_VERSION.fullmatch(self.version):
                yield Problem(("version",), expected("version@commit", self.version))
        if self.dstack and isinstance(self.inactivity_duration, int):
            yield Problem(("inactivity_duration",), 'cannot be combined with "dstack"')
