"""One more command in a job's container, through its engine."""

from __future__ import annotations

import contextlib
import json
import socket
import time
from typing import Iterator

from ..processes import growing_pauses
from ..protocol import CHUNK_BYTES
from ..sessions.guest import Refusal
from ..sessions.packets import ERROR_OUTPUT, KILLED_STATUS, OUTPUT, Invocation, Unpacker
from . import entry
from .engine import Engine, EngineDown, EngineError
from .init import SHELL
from .read_ahead import read_ahead
from .sieve import Sieve

_LONGEST_PAUSE_SECONDS = 0.5
_ANSWER_SECONDS = 0.5


class Exec:
    """A session's guest. The engine gives it the container's user, folder and variables."""

    def __init__(self, engine: Engine, container_id: str, invocation: Invocation) -> None:
        self._engine = engine
        self._container_id = container_id
        terminal = invocation["terminal"]
        self._has_terminal = bool(terminal)
        self._opening = entry.Opening()
        try:
            command = entry.wrap(invocation["command"], terminal)
            self._route, self._stream = self._start(command, has_terminal=self._has_terminal)
        except EngineError as error:
            raise Refusal(self._opening.explain(str(error))) from None
        farewell = "" if terminal else entry.new_farewell()
        self._packets = self._heed(farewell) if farewell else self._receive()
        self._early: list[tuple[int, bytes]] = []
        with contextlib.suppress(ConnectionError):  # Reading will show why.
            self.write(entry.preamble(invocation["env"], farewell))
        self._await_beginning()
        if terminal:
            self.resize(*terminal)

    def write(self, data: bytes) -> None:
        self._stream.sendall(data)

    def close_input(self) -> None:
        self._stream.shutdown(socket.SHUT_WR)

    def resize(self, columns: int, rows: int) -> None:
        with contextlib.suppress(EngineDown, EngineError):  # It may have just ended.
            self._engine.call("POST", f"{self._route}/resize", w=str(columns), h=str(rows))

    def output(self) -> Iterator[tuple[int, bytes]]:
        yield from (packet for packet in self._early if packet[1])
        yield from read_ahead(self._packets, self._seems_over)

    def wait(self) -> int:
        with contextlib.suppress(EngineDown, EngineError):  # It is forgotten with its container.
            for pause in growing_pauses():
                state = self._engine.call("GET", f"{self._route}/json")
                if not state["Running"]:
                    return KILLED_STATUS if state["ExitCode"] is None else int(state["ExitCode"])
                time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        return KILLED_STATUS

    def hang_up(self) -> None:
        command = [SHELL, "-c", f"{entry.HANG_UP}; echo", "moorage", str(self._opening.pid)]
        with contextlib.suppress(EngineDown, EngineError, OSError):
            _, stream = self._start(command, has_terminal=False)
            with stream:
                stream.recv(1)  # Not its end, which may wait for our own output to be taken.

    def _seems_over(self) -> bool:
        """A Docker that is waiting for the last output may not answer."""
        route = f"{self._route}/json"
        try:
            with self._engine.open("GET", route, timeout_seconds=_ANSWER_SECONDS) as answer:
                return not json.load(answer)["Running"]
        except (EngineDown, EngineError):
            return True

    def _start(self, command: list[str], *, has_terminal: bool) -> tuple[str, socket.socket]:
        streams = dict.fromkeys(("AttachStdin", "AttachStdout", "AttachStderr"), True)
        wanted = {"Cmd": command, "Tty": has_terminal, **streams}
        created = self._engine.call("POST", f"/containers/{self._container_id}/exec", wanted)
        route = f"/exec/{created['Id']}"
        stream = self._engine.upgrade(f"{route}/start", json.dumps({"Tty": has_terminal}).encode())
        stream.settimeout(None)
        return route, stream

    def _receive(self) -> Iterator[tuple[int, bytes]]:
        unpacker = Unpacker()
        with contextlib.suppress(ConnectionError):
            for received in iter(lambda: self._stream.recv(CHUNK_BYTES), b""):
                packets = [(OUTPUT, received)] if self._has_terminal else unpacker.feed(received)
                for kind, data in packets:
                    if data:
                        yield OUTPUT if kind == OUTPUT else ERROR_OUTPUT, data

    def _heed(self, farewell: str) -> Iterator[tuple[int, bytes]]:
        sieve = Sieve(farewell.encode())
        for kind, data in self._receive():
            passed = data if kind == OUTPUT else sieve.feed(data)
            if sieve.has_found:
                with contextlib.suppress(OSError):  # The engine may have closed it.
                    self.close_input()
            if passed:
                yield kind, passed
        if held := sieve.release():
            yield ERROR_OUTPUT, held

    def _await_beginning(self) -> None:
        for kind, data in self._packets:
            # The streams race, so the command's errors can come before the script's word.
            self._early.append((kind, self._opening.feed(data) if kind == OUTPUT else data))
            if self._opening.pid:
                return
        complaint = b"".join(data for _, data in self._early).decode(errors="replace")
        raise Refusal(self._opening.explain(complaint))
