"""The way into a container of Apptainer or Enroot, neither of which has an exec for a running one.

Without privileges both make a user namespace, which its owner may join.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import time
from pathlib import Path
from typing import Callable, Collection, Mapping

from ..sessions.guest import Guest, Refusal
from ..sessions.packets import NOT_RUNNING, Invocation
from ..sessions.plain import BesideProcess
from ..sessions.streams import LOOPBACKS, dial

_START_SECONDS = 120
_PAUSE_SECONDS = 0.05


class InsideNamespaces:
    def __init__(
        self,
        find_init: Callable[[], int | None],
        working_dir: str,
        variables: Mapping[str, str],
        hidden: Collection[str],
    ) -> None:
        self._find_init = find_init
        self._working_dir = working_dir
        self._variables = variables
        self._hidden = hidden

    def run(self, invocation: Invocation) -> Guest:
        init = self._await_init()
        try:
            entries = Path(f"/proc/{init}/environ").read_bytes().split(b"\0")
            _join(init)
        except (FileNotFoundError, ProcessLookupError):
            raise Refusal(NOT_RUNNING) from None
        except OSError as error:
            raise Refusal(
                f"The job's container can't be entered: {error.strerror}. That takes an engine"
                " that uses user namespaces, which a setuid Apptainer or Singularity does not."
            ) from None
        images = dict(os.fsdecode(entry).partition("=")[::2] for entry in entries if entry)
        kept = {name: value for name, value in images.items() if name not in self._hidden}
        environment = {**kept, "PWD": self._working_dir, **self._variables}
        return BesideProcess(self._working_dir, environment).run(invocation)

    def connect(self, port: int) -> Guest:
        return dial(LOOPBACKS, port)

    def _await_init(self) -> int:
        """A job counts as started while its engine is still setting the container up."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            if init := self._find_init():
                return init
            time.sleep(_PAUSE_SECONDS)
        raise Refusal("The job's container is still starting. Try again later.")


def _join(pid: int) -> None:
    """Move this process there for good. It can import nothing afterwards."""
    setns = ctypes.CDLL(None, use_errno=True).setns
    with contextlib.ExitStack() as stack:
        descriptors = {}
        for name in ("ns/user", "ns/mnt", "root"):
            descriptors[name] = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
            stack.callback(os.close, descriptors[name])
        is_ours = os.path.samestat(os.fstat(descriptors["ns/user"]), os.stat("/proc/self/ns/user"))
        for name in ("ns/mnt",) if is_ours else ("ns/user", "ns/mnt"):
            if setns(descriptors[name], 0):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.fchdir(descriptors["root"])
        os.chroot(".")
