"""Turns what goes wrong during setup into one sentence for the user."""

from __future__ import annotations

import contextlib
import errno
import re
import subprocess
from pathlib import Path
from typing import IO, Iterator, Mapping, Sequence

from .protocol import Ending

UNPASSABLE = 'commands, env: a process can\'t be given a NUL character, or a name with "=".'

_MAX_MESSAGE_CHARACTERS = 600
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_SEVERITY = re.compile(r"^(fatal|error|Caused by|cause): ")


class SetupFailed(Exception):
    """If the run is to blame, the message starts with the field of the user's file."""

    def __init__(self, message: str, ending: Ending = "setup_failed") -> None:
        self.ending = ending
        if len(message) > _MAX_MESSAGE_CHARACTERS:
            message = message[: _MAX_MESSAGE_CHARACTERS - 1] + "…"
        # A file's name may be any bytes, and the message must be fit to store.
        super().__init__(message.replace("\0", "?").encode(errors="replace").decode())


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """Report what the system refuses as a failure of `field`."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"The host has no room for the job: {place}{error.strerror}."
            raise SetupFailed(message, "refused") from None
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
        message = f"{failure}: {arguments[0]} is not installed on this host."
        raise SetupFailed(message, "refused") from None
    if done.returncode:
        reason = _condense(done.stderr.decode(errors="replace")) or f"status {done.returncode}"
        message = f"{failure}: {reason.replace(secret, '***') if secret else reason}."
        raise SetupFailed(message, "refused" if is_about_a_full_disk(reason) else "setup_failed")


def is_about_a_full_disk(reason: str) -> bool:
    return bool(re.search("no space left on device|disk quota exceeded", reason, re.IGNORECASE))


def _condense(stderr: str) -> str:
    lines = (line.strip() for line in stderr.splitlines())
    reasons = (
        _SEVERITY.sub("", line).rstrip(".")
        for line in lines
        if line and not line.lower().startswith(("hint:", "warning:"))
    )
    return _URL_CREDENTIALS.sub("", "; ".join(reasons))
