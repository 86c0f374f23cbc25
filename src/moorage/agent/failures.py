"""Turns what goes wrong during setup into one sentence for the user."""

from __future__ import annotations

import contextlib
import re
import subprocess
from pathlib import Path
from typing import IO, Iterator, Mapping, Sequence

_MAX_MESSAGE_CHARACTERS = 600
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_SEVERITY = re.compile(r"^(fatal|error|Caused by|cause): ")


class SetupFailed(Exception):
    """The message starts with the field of the user's file that is to blame."""

    def __init__(self, message: str) -> None:
        if len(message) > _MAX_MESSAGE_CHARACTERS:
            message = message[: _MAX_MESSAGE_CHARACTERS - 1] + "…"
        super().__init__(message)


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """Report what the system refuses as a failure of `field`."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise SetupFailed(f"{field}: {place}{error.strerror or error}.") from None
    except ValueError as error:
        raise SetupFailed(f"{field}: {error}.") from None


def run_tool(
    arguments: Sequence[str],
    *,
    failure: str,
    cwd: Path,
    env: Mapping[str, str],
    stdin: IO[bytes] | None = None,
    secret: str | None = None,
) -> None:
    """Run a tool in silence. If it fails, raise `failure` followed by the tool's own reason."""
    try:
        done = subprocess.run(arguments, cwd=cwd, env=env, stdin=stdin, capture_output=True)
    except FileNotFoundError:
        raise SetupFailed(f"{failure}: {arguments[0]} is not installed on this host.") from None
    if done.returncode:
        reason = _condense(done.stderr.decode(errors="replace")) or f"status {done.returncode}"
        raise SetupFailed(f"{failure}: {reason.replace(secret, '***') if secret else reason}.")


def _condense(stderr: str) -> str:
    lines = (line.strip() for line in stderr.splitlines())
    reasons = (
        _SEVERITY.sub("", line).rstrip(".")
        for line in lines
        if line and not line.lower().startswith(("hint:", "warning:"))
    )
    return _URL_CREDENTIALS.sub("", "; ".join(reasons))
