"""The process that sees one attempt through, whether or not an agent is there to ask."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import time
from typing import Protocol

from . import processes
from .activity import hold_machine
from .command import Command
from .containers.discovery import Access
from .containers.keeper import ContainerCommand
from .containers.leftovers import Note
from .doorbell import Doorbell, Order
from .failures import SetupFailed
from .forking import Answer
from .ports import PortClaim
from .preparation import Job
from .protocol import Ending, Fact, Progress, Whereabouts
from .spool import SpoolWriter, StateFolder, remove_tree

# What a command leaves behind gets a moment to end unasked, as `tee` does, then a short grace.
_LINGER_SECONDS = 0.25
_SHORT_GRACE_SECONDS = 2
_LONGEST_WAIT_SECONDS = 24 * 3600
_PIPE_BYTES = 65536


class Recorder(Protocol):
    def append_output(self, data: bytes) -> None: ...
    def sync_output(self) -> None: ...
    def record_pulling(self, progress: Progress) -> None: ...
    def record(self, fact: Fact) -> None: ...


class Inbox(Protocol):
    def descriptors(self) -> list[int]: ...
    def take_orders(self) -> list[Order]: ...
    def announce_change(self) -> None: ...
    def close(self) -> None: ...


def supervise(folder: StateFolder, job: Job, answer: Answer) -> None:
    """Claim the attempt, answer, and then run it if the claim was ours."""
    hold_machine()
    claimed = False
    try:
        writer = SpoolWriter(job.spool)
        doorbell = Doorbell(job.spool)
        claimed = folder.claim(job.attempt_id, job.spool)
    finally:
        if not claimed:
            remove_tree(job.spool.path)
    answer(None)
    if not claimed:
        return
    try:
        port_claim = PortClaim(job.launch)
    except SetupFailed as failure:
        writer.record({**_ended(failure.ending, None, str(failure)), "at": time.time()})
        doorbell.close()
        return
    listening = job.launch["listening"]
    if listening and listening["may_differ"]:
        job.launch["env"]["PORT"] = str(port_claim.port or listening["port"])
    access = Access() if job.launch["container"] else None
    processes.adopt_descendants(job.spool.mark)
    child_signals = watch_child_signals()
    note = Note(folder, job.attempt_id)
    command = ContainerCommand(job, access, note) if access else Command(job)
    Supervisor(job, writer, doorbell, port_claim, command, child_signals).run()


class Supervisor:
    def __init__(
        self,
        job: Job,
        writer: Recorder,
        doorbell: Inbox,
        port_claim: PortClaim,
        command: Command,
        child_signals: int,
    ) -> None:
        self._launch = job.launch
        self._key_file = job.spool.key
        self._writer = writer
        self._doorbell = doorbell
        self._port_claim = port_claim
        self._child_signals = child_signals
        self._command = command
        self._released = False
        self._is_running = False
        self._stopping = False
        self._is_evicted = False
        self._kill_at = math.inf
        self._copying_output = False
        self._output_error: OSError | None = None
        self._has_children = True

    @property
    def _exit_status(self) -> int | None:
        return self._command.report.get("exit_status")

    def run(self) -> None:
        try:
            ending = self._run_command() if self._start_command() else None
        except SetupFailed as failure:
            self._finish(failure.ending, message=str(failure))
        else:
            self._finish(ending or "stopped", has_run=ending is not None)

    def _start_command(self) -> bool:
        """False if a stop came first."""
        while not self._stopping and not self._command.is_prepared():
            self._wait()
        if self._stopping:
            return False
        if self._launch["gated"]:
            self._record({"kind": "ready"})
            while not self._released and not self._stopping and self._exit_status is None:
                self._wait()
        if self._stopping:
            return False
        self._command.execute()
        report = self._command.report
        on_the_host = Whereabouts(address=None, published=[])
        self._record(
            {
                "kind": "started",
                "working_dir": report["working_dir"],
                "container_id": report.get("container_id"),
                "port": self._port_claim.port,
                "whereabouts": report.get("whereabouts", on_the_host),
            }
        )
        self._copying_output = True
        return True

    def _run_command(self) -> Ending:
        self._is_running = True
        ending = self._wait_for_ending()
        self._is_running = False
        if ending == "exited":
            self._wait_for_descendants(time.monotonic() + _LINGER_SECONDS)
        if self._is_evicted and ending == "exited":
            # A scheduler has signalled every process, and has a deadline of its own.
            while self._has_children and not self._stopping:
                self._wait()
        if ending == "timed_out":
            self._kill_within(self._launch["stop_duration_seconds"])
        elif ending != "stopped":
            self._kill_within(_SHORT_GRACE_SECONDS)
        if self._has_children and time.monotonic() < self._kill_at:
            self._command.terminate()
            self._wait_for_descendants(math.inf)
        return ending

    def _wait_for_ending(self) -> Ending:
        time_limit = _deadline(self._launch["max_duration_seconds"])
        while self._exit_status is None:
            if self._stopping:
                return "stopped"
            if self._output_error:
                return "lost"
            if time.monotonic() >= time_limit:
                return "timed_out"
            self._wait(until=time_limit)
        return "exited"

    def _wait_for_descendants(self, deadline: float) -> None:
        while self._has_children and time.monotonic() < min(deadline, self._kill_at):
            self._wait(until=min(deadline, self._kill_at))

    def _finish(self, ending: Ending, *, has_run: bool = False, message: str | None = None) -> None:
        pauses = processes.growing_pauses()
        while self._has_children:
            self._command.kill()
            self._wait(until=time.monotonic() + next(pauses))
        self._command.clean_up()
        self._port_claim.release()
        if ending == "exited":
            ending, message = self._command.report.get("verdict", (ending, message))
        self._key_file.unlink(missing_ok=True)  # A clone that was killed leaves it behind.
        while self._copying_output and self._copy_output():
            pass
        try:
            self._writer.sync_output()
        except OSError as error:
            self._output_error = error
        if self._output_error:
            message = f"The host could not save the job's output: {self._output_error.strerror}."
        exit_status = self._exit_status if has_run and ending != "lost" else None
        self._record(_ended(ending, exit_status, message))
        self._doorbell.close()

    def _wait(self, until: float = math.inf) -> None:
        """Sleep until something happens, and deal with it."""
        callers = self._doorbell.descriptors()
        watched = [self._child_signals, *callers]
        if self._command.is_reporting:
            watched.append(self._command.reports)
        if self._copying_output:
            watched.append(self._command.output)
        timeout = min(max(until - time.monotonic(), 0), _LONGEST_WAIT_SECONDS)
        readable, _, _ = select.select(watched, [], [], timeout)
        if self._command.output in readable:
            self._copy_output()
        if self._command.reports in readable:
            self._take_reports()
        if self._child_signals in readable:
            self._reap_children()
        if any(descriptor in readable for descriptor in callers):
            self._obey_orders()

    def _take_reports(self) -> None:
        self._command.take_reports()
        progress = self._command.report.pop("pulling", None)
        if progress:
            self._writer.record_pulling(progress)
            self._doorbell.announce_change()

    def _copy_output(self) -> bool:
        """False if there was none."""
        try:
            data = os.read(self._command.output, _PIPE_BYTES)
        except BlockingIOError:
            return False
        self._copying_output = bool(data)
        # After an error the pipe is still emptied, so that the job can't block on it.
        if data and not self._output_error:
            try:
                self._writer.append_output(data)
            except OSError as error:
                self._output_error = error
            self._doorbell.announce_change()
        return bool(data)

    def _reap_children(self) -> None:
        os.read(self._child_signals, _PIPE_BYTES)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                self._command.sessions.note_exit(pid)
                if pid == self._command.pid:
                    self._command.note_exit(processes.as_shell_status(status))
        # Orphans come to us, so no children means no descendants.
        self._has_children = False

    def _obey_orders(self) -> None:
        for order in self._doorbell.take_orders():
            if order["order"] == "release":
                self._released = True
            elif order["order"] == "stop":
                self._stopping = True
                self._kill_within(order["grace_seconds"])
            elif "enclosure" in order:
                with order["enclosure"] as line:
                    if self._is_running and not self._stopping and self._exit_status is None:
                        self._command.admit(line)
            elif order["order"] == "evicted":
                self._is_evicted = True

    def _kill_within(self, grace_seconds: int | None) -> None:
        self._kill_at = min(self._kill_at, _deadline(grace_seconds))

    def _record(self, fact: Fact) -> None:
        fact["at"] = time.time()
        self._writer.record(fact)
        self._doorbell.announce_change()


def _ended(ending: Ending, exit_status: int | None, message: str | None) -> Fact:
    return {"kind": "ended", "ending": ending, "exit_status": exit_status, "message": message}


def watch_child_signals() -> int:
    """A descriptor that becomes readable when a child changes state."""
    reading_end, writing_end = os.pipe()
    os.set_blocking(writing_end, False)
    signal.set_wakeup_fd(writing_end, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    return reading_end


def _deadline(seconds: int | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds
