"""Runs Slurm's commands on the login node."""

from __future__ import annotations

import contextlib
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import time
from typing import Mapping, Sequence

from ..environment import inherited
from .folders import Allocation, publish
from .protocol import Engine, Outcome, Request, Site

_TIMEOUT_SECONDS = 60
_SITES_OWN = ("SLURM_CONF", "SLURM_CONF_SERVER")
_ENGINES_PREFIXES = ("APPTAINER_", "SINGULARITY_", "ENROOT_")
_OF_THIS_LOGIN = ("SSH_AUTH_SOCK", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_SESSION_ID")
_ENVIRONMENT_MARK = b"moorage environment"


def find_environment() -> dict[str, str]:
    """What the commands run with, and so what jobs inherit. No `SBATCH_*` can change a request."""
    found: Mapping[str, str] = os.environ
    if not shutil.which("sbatch"):  # Many sites put it on the PATH in /etc/profile.d.
        shell = ["bash", "--login", "-c", 'printf %s "$0"; env -0', _ENVIRONMENT_MARK.decode()]
        _, output = run(shell, os.environ)
        entries = output.partition(_ENVIRONMENT_MARK)[2].split(b"\0")
        found = {**found, **dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)}
    kept = {**inherited(found), **engine_settings(found)}
    kept.update((name, found[name]) for name in _SITES_OWN if name in found)
    return {name: value for name, value in kept.items() if name not in _OF_THIS_LOGIN}


def engine_settings(environment: Mapping[str, str]) -> dict[str, str]:
    return {n: value for n, value in environment.items() if n.startswith(_ENGINES_PREFIXES)}


def survey(environment: Mapping[str, str]) -> Site:
    programs: tuple[Engine, ...] = ("apptainer", "singularity")
    engines = [each for each in programs if shutil.which(each, path=environment.get("PATH"))]
    if b"--container-image" in run(["srun", "--help"], environment)[1]:
        engines.insert(0, "pyxis")
    user = str(os.getuid())
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    return {"user": user, "engine": engines[0] if engines else None}


def run(
    arguments: Sequence[str], environment: Mapping[str, str], given: bytes = b""
) -> tuple[Outcome, bytes]:
    status: int | None
    try:
        done = subprocess.run(
            arguments, input=given, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
        status, output, errors = done.returncode, done.stdout, done.stderr.decode(errors="replace")
    except OSError as error:
        status, output, errors = 127, b"", f"{arguments[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        status, output, errors = None, b"", f"{arguments[0]} took over {_TIMEOUT_SECONDS}s"
    return {"status": status, "errors": errors[-2000:], "at": time.time()}, output


def submit(
    allocation: Allocation, request: Request, avoided: list[str], environment: Mapping[str, str]
) -> None:
    """Whatever becomes of the connection, the receipt is written."""
    ours = [f"--chdir={allocation.path}", f"--output={allocation.log.name}", "--open-mode=append"]
    if excluded := request["excluded_nodes"] + avoided:
        ours.append(f"--exclude={','.join(excluded)}")
    arguments = ["sbatch", "--parsable", *ours, *request["options"]]
    outcome, output = run(arguments, environment, _batch_script(allocation, request).encode())
    words = output.decode(errors="replace").split()  # A site's wrapper may say something first.
    job_id = words[-1].partition(";")[0] if words else ""
    publish(allocation.receipt, [outcome, job_id if job_id.isdecimal() else None, avoided])


def _batch_script(allocation: Allocation, request: Request) -> str:
    """It holds our own paths, and nothing of the run's."""
    agent = ["-I", "-S", "-X", "utf8", sys.argv[0], str(allocation.path.parent.parent)]
    on_each_node = [
        "srun",
        *(f"--nodes={request['size']}", "--ntasks-per-node=1"),
        *(f"--cpus-per-task={request['cpus']}", "--mpi=none"),
        *("--kill-on-bad-exit=0", "--wait=0", "--export=ALL"),
    ]
    launcher = shlex.join(on_each_node) if request["size"] > 1 else ""
    return (
        "#!/bin/sh\n"
        f"python={shlex.quote(sys.executable)}\n"
        '[ -x "$python" ] || python=python3\n'
        "export SLURM_OVERLAP=1\n"  # So that the job's own `srun` need not wait for ours.
        f'exec {launcher} "$python" {shlex.join(agent)} --allocation={allocation.id}\n'
    )
