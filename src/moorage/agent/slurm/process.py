"""A plain process on a compute node, whose peers may be known only at its release."""

from __future__ import annotations

import os
import signal
import socket
from typing import Mapping

from ..command import Command, execute_program, send_report
from ..containers.cgroups import read_memory_kills
from ..environment import mpi_hostfile
from ..preparation import Job, prepare
from .folders import SharedSpool, read_json, write


class ProcessCommand(Command):
    def __init__(self, job: Job, given_port: Mapping[str, str]) -> None:
        self._given_port = given_port
        self._memory_kills = _count_memory_kills()
        job.launch["env"].update(given_port)
        super().__init__(job)

    def clean_up(self) -> None:
        """Slurm tells of a kill for memory only at the end of the whole job, if at all."""
        if self.report.get("exit_status") and _count_memory_kills() > self._memory_kills:
            message = "The job used more memory than it asked for. Raise resources.memory."
            self.report.setdefault("verdict", ("out_of_memory", message))

    def _work(self, job: Job, line: socket.socket, sink: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        working_dir, environment = prepare(job)
        send_report(line, {"working_dir": str(working_dir)})
        if line.recv(1):
            environment.update(self._revise(job))
            (job.folder / "hostfile").write_text(mpi_hostfile(job.launch["peers"]))
            send_report(line, {"started": True, "environment": environment})
            execute_program(job.launch["command"], environment, sink)

    def _revise(self, job: Job) -> dict[str, str]:
        """Bring the launch up to date, and return the variables that have changed."""
        spool = SharedSpool(job.spool.path)
        revision = read_json(spool.revision)
        if not revision:
            return {}
        write(spool.revision, b"")
        launch, env = job.launch, {**revision["env"], **self._given_port}
        changed = {name: value for name, value in env.items() if launch["env"].get(name) != value}
        launch.update({"command": revision["command"], "env": env, "peers": revision["peers"]})
        return changed


def _count_memory_kills() -> int:
    # Version 1 counts a kill only in the victim's own group, which is the task's if there is one.
    counts = (read_memory_kills(os.getpid(), group) for group in ("/step_", "/task_"))
    return sum(filter(None, counts))
