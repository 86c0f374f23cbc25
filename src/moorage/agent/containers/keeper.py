"""The supervisor's one child when the job is a container: it stands in for the command.

It sets the container up, passes output one way and orders the other, and removes the container.
The end of its line to the supervisor is the order to kill, so it also obeys the supervisor's death.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time
from typing import Any

from .. import processes
from ..command import KILLED, Command, Report, send_report
from ..disks.mounting import unmount_disks
from ..failures import SetupFailed
from ..preparation import Job
from ..sessions.packets import KILLED_STATUS
from . import interruption
from .attachment import Attachment
from .cgroups import count_memory_kills
from .discovery import Access
from .engine import EngineDown, EngineError
from .inside import InsideContainer
from .leftovers import Note, remove_leftovers
from .setup import Setup

_TERMINATE = b"t"
_POLL_SECONDS = 0.02
_LONGEST_EXIT_SECONDS = 60
_LOST = "The job's container was stopped by something else on the host."


class ContainerCommand(Command):
    """The supervisor's side."""

    def __init__(self, job: Job, access: Access, note: Note) -> None:
        self._access = access
        self._note = note
        self._disks_folder = job.disks_folder
        self._has_exited = False
        super().__init__(job, keep=access.descriptors)

    def admit(self, line: socket.socket) -> None:
        inside = InsideContainer(self._access, self.report["container_id"])
        self.sessions.admit(line, inside, keep=self._access.descriptors)

    def terminate(self) -> None:
        self.sessions.signal(signal.SIGTERM)
        with contextlib.suppress(ConnectionError):
            self._line.sendall(_TERMINATE)

    def kill(self) -> None:
        if self._has_exited:
            super().kill()
            return
        self.sessions.signal(signal.SIGKILL)  # An engine waits for their output to be taken.
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        os.kill(self.pid, interruption.SIGNAL)

    def note_exit(self, status: int) -> None:
        self._has_exited = True
        while self.is_reporting:
            self.take_reports(0)
        if "exit_status" not in self.report:
            self.report["exit_status"] = KILLED_STATUS
            self.report.setdefault("verdict", ("lost", _LOST))

    def clean_up(self) -> None:
        remove_leftovers(self._note, self._access)
        unmount_disks(self._disks_folder)

    def _has_started(self) -> bool:
        return "started" in self.report

    def _work(self, job: Job, line: socket.socket, sink: int) -> None:
        interruption.defer_interruptions()
        try:
            setup = Setup(job, self._access.connect(), self._note, sink)
            try:
                attachment = setup.prepare(lambda pulling: send_report(line, {"pulling": pulling}))
                _Keeper(setup, attachment, line).run()
            finally:
                # If this fails the note stays, and the supervisor takes over.
                with contextlib.suppress(EngineDown, EngineError):
                    setup.remove()
        except EngineDown as fault:
            raise SetupFailed(f"This host can't run containers: {fault}.", "refused") from None


class _Keeper:
    def __init__(self, setup: Setup, attachment: Attachment, line: socket.socket) -> None:
        assert setup.container_id
        self._container_id = setup.container_id
        self._setup = setup
        self._attachment = attachment
        self._line = line
        self._has_init = setup.definition.has_init
        self._route = f"/containers/{setup.container_id}"
        self._was_killed = False
        self._memory_kills = 0

    def run(self) -> None:
        send_report(self._line, {"working_dir": self._setup.definition.working_dir})
        if not self._await_release():
            return
        self._start()
        started: Report = {"started": True, "container_id": self._container_id}
        if not self._setup.definition.host_network:
            started["whereabouts"] = self._setup.locate()
        send_report(self._line, started)
        try:
            self._attachment.let_output_flow()
            self._relay()
            send_report(self._line, self._conclude())
        except Exception as error:  # It has run, so nothing may pass for a failed setup.
            if "exited" not in self._attachment.reports:
                message = f"The job's container was lost: {error}."
                send_report(self._line, {"verdict": ("lost", message)})

    def _await_release(self) -> bool:
        while self._attachment.is_open and self._line not in self._wait([self._line]):
            pass
        return not self._attachment.is_open or bool(self._line.recv(1))

    def _start(self) -> None:
        if not self._has_init:
            with self._setup.explaining():
                self._setup.start()
            return
        self._attachment.order("release")
        while self._attachment.is_open and "started" not in self._attachment.reports:
            self._attachment.receive()
        if "started" not in self._attachment.reports:
            raise SetupFailed(KILLED, "refused")

    def _relay(self) -> None:
        reports = self._attachment.reports
        has_exited = False
        while True:
            if not has_exited and reports.get("exited", "").isdigit():
                has_exited = True
                self._note_exit(int(reports["exited"]))
            if not self._attachment.is_open:
                return
            lines = [] if self._was_killed else [self._line]
            readable = self._wait(lines, _POLL_SECONDS if has_exited else None)
            if not readable:
                self._attachment.order("leave-if-alone")
            elif self._line in readable:
                self._obey(self._line.recv(1))

    def _note_exit(self, status: int) -> None:
        send_report(self._line, {"exit_status": status})
        if status:
            self._memory_kills = count_memory_kills(self._container_id)
        self._attachment.order("leave-if-alone")

    def _obey(self, order: bytes) -> None:
        self._was_killed = order != _TERMINATE
        if self._has_init and not self._was_killed:
            self._attachment.order("terminate")
            return
        name = "SIGKILL" if self._was_killed else "SIGTERM"
        # The engine answers a kill only once the output has been taken, so we must not wait here.
        self._setup.engine.send("POST", f"{self._route}/kill", signal=name)

    def _wait(self, lines: list[socket.socket], timeout: float | None = None) -> list[Any]:
        watched: list[Any] = [self._attachment, *lines]
        readable, _, _ = select.select(watched, [], [], timeout)
        if self._attachment in readable:
            self._attachment.receive()
        return readable

    def _conclude(self) -> Report:
        state = self._await_exit()
        reported = self._attachment.reports.get("exited", "")
        status = int(reported) if reported.isdigit() else state["ExitCode"]
        if status and (state["OOMKilled"] or self._memory_kills):
            message = _explain_memory(self._setup.definition.memory_bytes)
            return {"exit_status": status, "verdict": ("out_of_memory", message)}
        if self._has_init and not reported and not self._was_killed:
            return {"verdict": ("lost", _LOST)}
        return {"exit_status": status}

    def _await_exit(self) -> dict[str, Any]:
        deadline = time.monotonic() + _LONGEST_EXIT_SECONDS
        pauses = processes.growing_pauses()
        while time.monotonic() < deadline:
            try:
                found = self._setup.engine.call("GET", f"{self._route}/json")
            except EngineError as error:
                if error.status != 404:
                    raise
                return {"ExitCode": KILLED_STATUS, "OOMKilled": False}
            if not found["State"]["Running"]:
                return dict(found["State"])
            time.sleep(next(pauses))
        raise EngineError(f"{self._setup.engine.name} broke off its output")


def _explain_memory(limit_bytes: int | None) -> str:
    if not limit_bytes:
        return "The job was killed because its host ran out of memory."
    gib, mib = limit_bytes / 1024**3, limit_bytes / 1024**2
    limit = f"{round(gib, 1):g}GB" if gib >= 1 else f"{mib:.0f}MB"
    return f"The job ran out of memory: its limit is {limit}. Ask for more in resources.memory."
