"""Runs a command beside a job that is a plain process."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import struct
import termios
import threading
import time
from typing import Iterator, Mapping, NoReturn

from ..processes import as_shell_status, restore_signals
from ..protocol import CHUNK_BYTES
from .guest import Guest, Refusal
from .packets import ERROR_OUTPUT, OUTPUT, Invocation
from .streams import LOOPBACKS, dial

# What a command leaves in the background may hold its streams for ever, and gets this much.
_STRAGGLER_SECONDS = 0.25
_STRAGGLER_BYTES = 4 * 1024**2


class BesideProcess:
    def __init__(self, working_dir: str, environment: Mapping[str, str]) -> None:
        self._working_dir = working_dir
        self._environment = environment

    def run(self, invocation: Invocation) -> Guest:
        try:
            os.chdir(self._working_dir)
        except OSError as error:
            raise Refusal(f"The job's working directory can't be used: {error.strerror}.") from None
        env = {**self._environment, **invocation["env"]}
        return _Process(invocation["command"], env, invocation["terminal"])

    def connect(self, port: int) -> Guest:
        return dial(LOOPBACKS, port)


class _Process:
    def __init__(
        self, command: list[str], env: Mapping[str, str], terminal: tuple[int, int] | None
    ) -> None:
        if terminal:
            self._input, device = os.openpty()
            self.resize(*terminal)
            self._outputs = {self._input: OUTPUT}
            theirs = (device, device, device)
        else:
            (stdin, self._input), (output, stdout), (errors, stderr) = (os.pipe() for _ in range(3))
            self._outputs = {output: OUTPUT, errors: ERROR_OUTPUT}
            theirs = (stdin, stdout, stderr)
        self._pid = os.fork()
        if not self._pid:
            _become(command, env, theirs, has_terminal=bool(terminal))
        for descriptor in set(theirs):
            os.close(descriptor)
        self._status: int | None = None
        self._exited, self._alive = os.pipe()
        self._reaper = threading.Thread(target=self._reap)
        self._reaper.start()

    def write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._input, data) :]

    def close_input(self) -> None:
        descriptor, self._input = self._input, -1
        os.close(descriptor)

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def output(self) -> Iterator[tuple[int, bytes]]:
        seconds_left, bytes_left = _STRAGGLER_SECONDS, _STRAGGLER_BYTES
        while self._outputs and bytes_left > 0:
            if self._status is None:
                readable, _, _ = select.select([*self._outputs, self._exited], [], [])
            else:
                began = time.monotonic()
                readable, _, _ = select.select([*self._outputs], [], [], max(seconds_left, 0))
                seconds_left -= time.monotonic() - began
                if not readable:
                    return
            for descriptor in self._outputs.keys() & readable:
                data = b""
                with contextlib.suppress(OSError):  # A terminal ends with an error.
                    data = os.read(descriptor, CHUNK_BYTES)
                bytes_left -= 0 if self._status is None else len(data)
                if data:
                    yield self._outputs[descriptor], data
                else:
                    del self._outputs[descriptor]

    def wait(self) -> int:
        self._reaper.join()
        assert self._status is not None
        return self._status

    def hang_up(self) -> None:
        for number in (signal.SIGHUP, signal.SIGCONT) if self._status is None else ():
            with contextlib.suppress(OSError):
                try:
                    os.killpg(self._pid, number)
                except ProcessLookupError:  # It has yet to make its group.
                    os.kill(self._pid, number)

    def _reap(self) -> None:
        self._status = as_shell_status(os.waitpid(self._pid, 0)[1])
        os.close(self._alive)


def _become(
    command: list[str], env: Mapping[str, str], streams: tuple[int, ...], *, has_terminal: bool
) -> NoReturn:
    status = 126
    try:
        os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        if has_terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        restore_signals()
        os.execvpe(command[0], command, env)
    except OSError as error:
        status = 127 if isinstance(error, (FileNotFoundError, NotADirectoryError)) else 126
        reason = "not found" if status == 127 else error.strerror
        os.write(2, os.fsencode(f"moorage: {command[0]}: {reason}\n"))
    finally:
        os._exit(status)
