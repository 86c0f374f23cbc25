"""Decides who is to blame when an engine says no. Engines tell that only in prose."""

from __future__ import annotations

import re

from ..failures import SetupFailed, is_about_a_full_disk
from .definition import Definition

_NO_PROGRAM = r"(exec: |exec |executable file )\W*{}\W.*(not found|no such file|permission denied)"
_RUNS_FAULTS = {
    "commands, env": r"argument list too long",
    "working_dir": r"cannot mkdir|chdir|work(ing)? ?dir|^lstat .*: not a directory",
    "volumes": r"invalid (mount|volume|bind)|duplicate mount|error mounting|: mount ",
    "resources.memory": r"minimum memory limit|set memory limit|limit (is )?too low|oom-killed",
}


def lacks_program(reason: str, program: str) -> bool:
    return _says(_NO_PROGRAM.format(re.escape(program)), reason)


def forbids_memory_locking(reason: str) -> bool:
    return _says(r"rlimit", reason)


def cannot_limit_cpu(reason: str) -> bool:
    """Rootless engines are often not delegated that controller."""
    return _says(r"cpu\.max|controller\W+cpu\W", reason)


def explain(reason: str, definition: Definition, engine: str) -> SetupFailed:
    user, _, group = definition.user.partition(":")
    if is_about_a_full_disk(reason):
        return SetupFailed(f"The host has no room for the container: {reason}.", "refused")
    if user and _says(r"unable to find user|no matching entries in passwd", reason):
        return SetupFailed(f'user: the image has no user "{user}".')
    if group and _says(r"unable to find group|no matching entries in group", reason):
        return SetupFailed(f'user: the image has no group "{group}".')
    if definition.nvidia_ids and _says(r"device driver|nvidia|\bCDI\b", reason):
        advice = ", and list the cards with `nvidia-ctk cdi generate`" if engine == "Podman" else ""
        return SetupFailed(
            f"{engine} on this host can't give a container NVIDIA GPUs. Check that the NVIDIA"
            f" Container Toolkit is installed{advice}. {engine} said: {reason}.",
            "refused",
        )
    for field, pattern in _RUNS_FAULTS.items():
        if _says(pattern, reason):
            return SetupFailed(f"{field}: {_innermost(reason)}.")
    if definition.privileged and _says(r"privileged|not permitted|\bcap|denied", reason):
        message = f"privileged: this host does not allow it. {engine} said: {_innermost(reason)}."
        return SetupFailed(message, "refused")
    return SetupFailed(f"{engine} on this host could not start the container: {reason}.", "refused")


def _innermost(reason: str) -> str:
    """Without the layers of the runtime that it came up through."""
    reason = re.sub(r".*(container init|container process|create failed): ", "", reason)
    reason = re.sub(r"^.* /\S+/merged(?=/)", "", reason)
    return re.sub(r": (unknown|OCI runtime error)(?=:|$)", "", reason)


def _says(pattern: str, reason: str) -> bool:
    return bool(re.search(pattern, reason, re.IGNORECASE))
