"""The supervisor's one child, which prepares the job and then becomes its command.

Keeping setup out of the supervisor lets a stop kill it at any point, Git and uv included.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import socket
from typing import Any, NoReturn

from .failures import SetupFailed
from .forking import fork
from .preparation import Job, prepare

_REPORT_BYTES = 65536
_KILLED = "The job's setup was killed by something else on the host."
_FAULT = "The agent failed while it set the job up"


class Command:
    def __init__(self, job: Job) -> None:
        self._line, childs_line = socket.socketpair()
        self.reports = self._line.fileno()
        self.output, sink = os.pipe()
        os.set_blocking(self.output, False)
        with childs_line:
            self.pid = fork(
                lambda: _prepare_and_execute(job, childs_line, sink),
                keep=(childs_line.fileno(), sink, *job.descriptors()),
            )
        os.close(sink)
        for upload in job.uploads.values():
            upload.close()

    def read_working_dir(self) -> str:
        """Wait for the setup to end, and return where the command will run."""
        report = self._read_report()
        if report is None:
            raise SetupFailed(_KILLED)
        return str(report["working_dir"])

    def execute(self) -> None:
        try:
            self._line.sendall(b"\n")
            self._read_report()  # A successful `exec` closes the line without one.
        except ConnectionError:
            raise SetupFailed(_KILLED) from None

    def _read_report(self) -> dict[str, Any] | None:
        received = self._line.recv(_REPORT_BYTES)
        report: dict[str, Any] | None = json.loads(received) if received else None
        if report and "failure" in report:
            raise SetupFailed(report["failure"])
        return report


def _prepare_and_execute(job: Job, line: socket.socket, sink: int) -> None:
    try:
        working_dir, environment = prepare(job)
        line.sendall(json.dumps({"working_dir": str(working_dir)}).encode())
        if line.recv(1):
            _execute(job.launch["command"], environment, sink)
    except Exception as error:
        failure = error if isinstance(error, SetupFailed) else SetupFailed(f"{_FAULT}: {error!r}.")
        line.sendall(json.dumps({"failure": str(failure)}).encode())


def _execute(command: list[str], environment: dict[str, str], sink: int) -> NoReturn:
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if not command:
        raise SetupFailed("commands: there is nothing to run.")
    try:
        os.execvpe(command[0], command, environment)
    except ValueError:
        raise SetupFailed(
            'commands, env: a process can\'t be given a NUL character, or a name with "=".'
        ) from None
    except OSError as error:
        field = "commands, env" if error.errno == errno.E2BIG else "shell"
        raise SetupFailed(f'{field}: could not run "{command[0]}": {error.strerror}.') from None
