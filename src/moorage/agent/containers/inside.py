"""The ways into a job's container."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from pathlib import Path
from typing import Iterator

from ..sessions.guest import Guest, Refusal
from ..sessions.packets import NOT_RUNNING, Invocation
from ..sessions.streams import LOOPBACKS, dial
from . import network
from .bridging import Bridge, NoBridge
from .discovery import Access
from .engine import Engine, EngineDown, EngineError
from .execs import Exec


class InsideContainer:
    def __init__(self, access: Access, container_id: str) -> None:
        self._access = access
        self._container_id = container_id

    def run(self, invocation: Invocation) -> Guest:
        with self._engine() as engine:
            return Exec(engine, self._container_id, invocation)

    def connect(self, port: int) -> Guest:
        with self._engine() as engine:
            state = engine.call("GET", f"/containers/{self._container_id}/json")["State"]
            if not state["Running"]:
                raise Refusal(NOT_RUNNING)
            if _join_network(state["Pid"], self._container_id):
                return dial(LOOPBACKS, port)
            with contextlib.suppress(NoBridge):
                return Bridge(engine, self._container_id, port)
            is_hidden = network.hides_containers(engine)
            whereabouts = None if is_hidden else network.locate(engine, self._container_id, None)
        if whereabouts and whereabouts["address"]:
            with contextlib.suppress(Refusal):
                return dial([whereabouts["address"]], port)
        raise Refusal(
            f"Port {port} can't be reached: the host's user may not enter the container's network,"
            " and the image has no python3, bash or nc to relay with. Add one of them to the image"
            f"{'' if is_hidden else ', or listen on 0.0.0.0'}."
        )

    @contextlib.contextmanager
    def _engine(self) -> Iterator[Engine]:
        try:
            yield self._access.connect()
        except (EngineDown, EngineError) as error:
            raise Refusal(f"The job's container can't be reached: {error}.") from None


def _join_network(pid: int, container_id: str) -> bool:
    """Move this process there for good. Root may, and so may the owner of a rootless container."""
    if sys.platform != "linux":
        return False
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        user, net = (
            stack.enter_context(open(f"/proc/{pid}/ns/{kind}", "rb")).fileno()
            for kind in ("user", "net")
        )
        # An engine in a virtual machine numbers other processes than ours.
        if container_id not in Path(f"/proc/{pid}/mountinfo").read_text(errors="replace"):
            return False
        setns = ctypes.CDLL(None).setns
        if setns(net, 0) == 0:
            return True
        is_ours = os.fstat(user).st_ino == os.stat("/proc/self/ns/user").st_ino
        return not is_ours and setns(user, 0) == 0 and bool(setns(net, 0) == 0)
    return False
