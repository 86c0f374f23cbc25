"""A job with an image on a compute node.

Neither engine can copy files in or hold a command back. So a first container fetches the image and
looks around in it, files are built in the job's folder, and a second container mounts them.
"""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import Mapping

from .. import processes
from ..command import execute_program, send_report
from ..containers.init import SHELLS_NAME
from ..containers.logins import hide_login
from ..environment import inherited, job_variables, mpi_hostfile
from ..failures import UNPASSABLE, SetupFailed, blaming
from ..preparation import Job
from ..spool import remove_tree
from . import engines
from .commands import engine_settings
from .inside import InsideNamespaces
from .layout import Layout
from .process import ProcessCommand
from .protocol import Engine

_OURS = "/dstack"
_HOSTFILE = f"{_OURS}/hostfile"

_SURVEY = """\
case $1 in "~" | "~/"*) folder=$HOME${1#"~"} ;; *) folder=$1 ;; esac
[ -d "$folder" ] && has_folder=yes
[ -z "$2" ] || command -v -- "$2" >/dev/null && has_program=yes
printf '%s\\n' "$HOME" "$has_folder" "$has_program" >/dstack/.survey
"""
# The image's variables would override ours, so those come in carriers. After a stop this stays
# until all that were signalled have gone, since the container's files go with its first process.
_INIT = """\
exec 3>&1 2>/dev/null
trap : TERM
echo $$ >/dstack/.pid
cd "$1" 2>&3 || exit
shift
({restore} exec "$@" 2>&3 3>&-)
moorage_status=$?
for moorage_pid in $(cat /dstack/.signalled); do
  while kill -0 "$moorage_pid"; do sleep 0.1 || sleep 1 || break; done
done
: >/dstack/.pid
exit $moorage_status
"""


class ContainerCommand(ProcessCommand):
    def __init__(self, job: Job, given_port: Mapping[str, str], engine: Engine) -> None:
        assert job.launch["container"]
        self._engine = engine
        self._container = job.launch["container"]
        self._name = f"moorage-{job.attempt_id}"
        self._ours = job.folder / "dstack"
        self._login_folder = job.spool.path / "login"
        super().__init__(job, given_port)

    def admit(self, line: socket.socket) -> None:
        report = self.report
        inside = InsideNamespaces(
            self._find_init, report["working_dir"], report["environment"], report["hidden"]
        )
        self.sessions.admit(line, inside, keep=())

    def terminate(self) -> None:
        """Spare the engine, which would take the container from under its processes."""
        inside = self._list_inside()
        if not inside:
            super().terminate()
            return
        with contextlib.suppress(OSError):
            (self._ours / ".signalled").write_text(" ".join(map(str, inside)))
        processes.send_signal(inside, signal.SIGTERM)
        self.sessions.signal(signal.SIGTERM)

    def kill(self) -> None:
        processes.send_signal(self._list_inside(), signal.SIGKILL)
        super().kill()

    def clean_up(self) -> None:
        super().clean_up()
        remove_tree(self._login_folder)
        if self._engine == "pyxis":  # It keeps a named container, unless the site says otherwise.
            with contextlib.suppress(OSError):
                removal = ["enroot", "remove", "--force", f"pyxis_{self._name}"]
                subprocess.run(removal, capture_output=True)

    def _find_init(self) -> int | None:
        with contextlib.suppress(OSError, ValueError):
            init = int((self._ours / ".pid").read_text())
            if b"moorage_status" in Path(f"/proc/{init}/cmdline").read_bytes():
                return init
        return None

    def _list_inside(self) -> list[int]:
        """Under Pyxis they descend from Slurm, not from us. Under Apptainer orphans come to us."""
        init = self._find_init()
        inside = set(processes.list_descendants(init) if init else ())
        for pid in processes.list_descendants(os.getpid()):
            with contextlib.suppress(OSError):
                variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                if f"DSTACK_MPI_HOSTFILE={_HOSTFILE}".encode() in variables:
                    inside.add(pid)
        return sorted(inside)

    def _work(self, job: Job, line: socket.socket, sink: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _check_shared_memory(self._container["shm_bytes"])
        with blaming("working_dir"):
            for folder in (self._ours / "run", job.folder / "home"):
                folder.mkdir(parents=True)
        with blaming("volumes"):
            for source, _ in self._container["mounts"]:
                if not os.path.exists(source):
                    os.makedirs(source, exist_ok=True)
        mounts = [(str(self._ours), _OURS), *self._container["mounts"]]
        wish = engines.Wish(
            self._container, self._name, mounts, job.folder / "home", job.allotment or {}
        )
        login = engines.log_in(self._engine, self._container, self._login_folder)
        host = job.host_environment
        outer = {**inherited(host), **engine_settings(host), **wish.allotment}
        if self._engine == "pyxis":
            # Enroot's hook would give it every card that the image asks for.
            outer["NVIDIA_VISIBLE_DEVICES"] = "all" if "CUDA_VISIBLE_DEVICES" in outer else "void"

        send_report(line, {"pulling": (0, 0)})
        layout = self._survey(job, wish, {**outer, **login})
        if self._engine == "pyxis":
            remove_tree(self._login_folder)
            login = {}
        repo_dir = layout.furnish(job)
        send_report(line, {"working_dir": layout.working_dir})
        if not line.recv(1):
            return

        self._revise(job)
        (self._ours / "hostfile").write_text(mpi_hostfile(job.launch["peers"]))
        variables = {
            **{name: value for name, value in wish.allotment.items() if "SLURM" not in name},
            **job_variables(layout.working_dir, repo_dir, _HOSTFILE),
            **job.launch["env"],
        }
        init, carriers = _wrap(variables, hidden=list(login))
        engine = engines.command_line(self._engine, wish._replace(mounts=layout.mounts))
        command = job.launch["command"] or engines.entrypoint(self._engine)
        send_report(
            line, {"started": True, "environment": variables, "hidden": [*carriers, *login]}
        )
        words = [*engine, "/bin/sh", "-c", init, "moorage", layout.working_dir, *command]
        execute_program(words, {**carriers, **outer, **login}, sink)

    def _survey(self, job: Job, wish: engines.Wish, environment: Mapping[str, str]) -> Layout:
        wanted, program = job.launch["working_dir"] or ".", (job.launch["command"] or [""])[0]
        if wanted.partition("/")[0] != "~":
            wanted = posixpath.join(f"{_OURS}/run", wanted)
        # A program with a path may be among the files, which are not there yet.
        script = ["/bin/sh", "-c", _SURVEY, "moorage", wanted, "" if "/" in program else program]
        words = [*engines.command_line(self._engine, wish), *script]
        try:
            done = subprocess.run(words, env=environment, capture_output=True)
        except FileNotFoundError:
            raise SetupFailed(f"image: {words[0]} is not installed on this node.") from None
        except ValueError:
            raise SetupFailed(UNPASSABLE) from None
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())
            if given := self._container["registry_login"]:
                reason = hide_login(reason, {"username": given[0], "password": given[1]})
            message = f"image: {self._engine} could not run {self._container['image']}: "
            raise SetupFailed(message + reason[-400:], "pull_failed")
        home, has_folder, has_program = (self._ours / ".survey").read_text().splitlines()
        if not has_program:
            raise SetupFailed(f'shell, entrypoint: the image has no program "{program}".')
        return Layout(job.folder, list(wish.mounts), home, wanted, bool(has_folder))


def _wrap(variables: Mapping[str, str], hidden: list[str]) -> tuple[str, dict[str, str]]:
    """The init, and the variables that take these through an engine unchanged."""
    carriers = {
        f"moorage_{n}": f"{name}={value}" for n, (name, value) in enumerate(variables.items())
    }
    restore = f"unset {' '.join(hidden)};" if hidden else ""
    for carrier, name in zip(carriers, variables):
        if not SHELLS_NAME.fullmatch(name):  # No shell would hand it on.
            raise SetupFailed(f'env: "{name}" can\'t be the name of a variable in this container.')
        restore += f' export "${carrier}";'
    return _INIT.format(restore=f"{restore} unset {' '.join(carriers)};"), carriers


def _check_shared_memory(wanted_bytes: int | None) -> None:
    """Containers use the node's."""
    has_bytes = shutil.disk_usage("/dev/shm").total if wanted_bytes else 0
    if wanted_bytes and wanted_bytes > has_bytes:
        raise SetupFailed(f"shm_size: this node's /dev/shm holds {has_bytes / 1024**3:.1f}GB.")
