"""The supervisor's one child, which prepares the job and then becomes its command.

Keeping setup out of the supervisor lets a stop kill it at any point, Git and uv included.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import socket
from typing import NoReturn, TypedDict

from . import processes
from .failures import UNPASSABLE, SetupFailed
from .forking import fork
from .preparation import Job, prepare
from .protocol import Ending, Progress, Whereabouts
from .sessions.plain import BesideProcess
from .sessions.roster import Roster

_REPORT_BYTES = 65536
_FAULT = "The agent failed while it set the job up"
KILLED = "The job's setup was killed by something else on the host."
RELEASE = b"r"


class Report(TypedDict, total=False):
    """What the child has told the supervisor. Each line that it sends adds some keys."""

    pulling: Progress
    working_dir: str
    """The setup is done, and the child waits for `RELEASE`."""
    environment: dict[str, str]
    """What a session's command gets. It comes with `started` at the latest."""
    hidden: list[str]
    """Variables of a container's first process that a session's command must not get."""
    started: bool
    container_id: str
    whereabouts: Whereabouts | None
    """Only of a container that has a network of its own."""
    exit_status: int
    verdict: tuple[Ending, str]
    """Why the command never ran, or why it did not simply exit."""


class Command:
    def __init__(self, job: Job, keep: tuple[int, ...] = ()) -> None:
        self.report: Report = {}
        self.is_reporting = True
        self.sessions = Roster()
        self._unread = b""
        self._line, childs_line = socket.socketpair()
        self.reports = self._line.fileno()
        self.output, sink = os.pipe()
        os.set_blocking(self.output, False)
        with childs_line:
            self.pid = fork(
                lambda: self._work_or_report(job, childs_line, sink),
                keep=(childs_line.fileno(), sink, *job.descriptors(), *keep),
            )
        os.close(sink)
        for upload in job.uploads.values():
            upload.close()

    def take_reports(self, flags: int = socket.MSG_DONTWAIT) -> None:
        try:
            received = self._line.recv(_REPORT_BYTES, flags)
        except BlockingIOError:
            return
        except ConnectionError:
            received = b""
        self.is_reporting = bool(received)
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            self.report.update(json.loads(line))

    def is_prepared(self) -> bool:
        """Raises `SetupFailed` if it never will be."""
        self._raise_failure()
        if not self.is_reporting:
            raise SetupFailed(KILLED)
        return "working_dir" in self.report

    def execute(self) -> None:
        with contextlib.suppress(ConnectionError):
            self._line.sendall(RELEASE)
        while self.is_reporting and not self._has_started():
            self.take_reports(0)
        if not self._has_started():
            self._raise_failure()
            raise SetupFailed(KILLED)

    def admit(self, line: socket.socket) -> None:
        """Start a session for whoever holds the other end."""
        inside = BesideProcess(self.report["working_dir"], self.report["environment"])
        self.sessions.admit(line, inside, keep=())

    def terminate(self) -> None:
        processes.terminate_descendants()

    def kill(self) -> None:
        """Called again and again, until the supervisor has no children."""
        processes.kill_descendants()

    def note_exit(self, status: int) -> None:
        """The child itself has ended."""
        self.report.setdefault("exit_status", status)

    def clean_up(self) -> None:
        """Remove what outlasts the supervisor's descendants."""

    def _has_started(self) -> bool:
        # Only a successful `exec` closes the line without a verdict.
        return "started" in self.report and not self.is_reporting and "verdict" not in self.report

    def _raise_failure(self) -> None:
        if "verdict" in self.report:
            ending, message = self.report["verdict"]
            raise SetupFailed(message, ending)

    def _work_or_report(self, job: Job, line: socket.socket, sink: int) -> None:
        try:
            self._work(job, line, sink)
        except SetupFailed as failure:
            send_report(line, {"verdict": (failure.ending, str(failure))})
        except Exception as error:
            send_report(line, {"verdict": ("setup_failed", f"{_FAULT}: {error!r}.")})

    def _work(self, job: Job, line: socket.socket, sink: int) -> None:
        working_dir, environment = prepare(job)
        send_report(line, {"working_dir": str(working_dir), "environment": environment})
        if line.recv(1):
            send_report(line, {"started": True})
            execute_program(job.launch["command"], environment, sink)


def send_report(line: socket.socket, report: Report) -> None:
    line.sendall(json.dumps(report).encode() + b"\n")


def execute_program(command: list[str], environment: dict[str, str], sink: int) -> NoReturn:
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    processes.restore_signals()
    if not command:
        raise SetupFailed("commands: there is nothing to run.")
    try:
        os.execvpe(command[0], command, environment)
    except ValueError:
        raise SetupFailed(UNPASSABLE) from None
    except OSError as error:
        field = "commands, env" if error.errno == errno.E2BIG else "shell"
        raise SetupFailed(f'{field}: could not run "{command[0]}": {error.strerror}.') from None
