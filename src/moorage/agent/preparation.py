"""Builds the folders, files and environment that a command starts with."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Mapping, NamedTuple

from .archives import unpack
from .checkout import check_out
from .environment import gpu_visibility, inherited, job_variables, mpi_hostfile
from .failures import blaming
from .protocol import Checkout, Launch
from .spool import Spool
from .venvs import create_venv


class Job(NamedTuple):
    """An attempt as its supervisor inherits it. Holding secrets, it is never written to disk."""

    attempt_id: str
    launch: Launch
    uploads: Mapping[str, IO[bytes]]
    spool: Spool
    folder: Path
    disks_folder: Path
    uv: str
    host_environment: Mapping[str, str]
    allotment: Mapping[str, str] | None = None
    """The variables of a scheduler that has chosen the GPUs itself."""

    def descriptors(self) -> list[int]:
        return [upload.fileno() for upload in self.uploads.values()]

    def check_out(self, checkout: Checkout, destination: Path) -> None:
        patch = self.uploads[checkout["patch_upload"]] if checkout["patch_upload"] else None
        env = inherited(self.host_environment)
        check_out(checkout, destination, patch, key_file=self.spool.key, env=env)


def prepare(job: Job) -> tuple[Path, dict[str, str]]:
    """Set the job up, enter its working directory, and return that with its environment."""
    launch = job.launch
    scratch = job.folder / "work"
    hostfile = job.folder / "hostfile"
    with blaming("working_dir"):
        scratch.mkdir(parents=True, exist_ok=True)
        hostfile.write_text(mpi_hostfile(launch["peers"]))
        working_dir = _locate(launch["working_dir"] or ".", start=scratch)

    repo_dir = working_dir
    checkout = launch["checkout"]
    if checkout:
        repo_dir = _locate(checkout["destination"], start=working_dir)
        with blaming("repos"):
            job.check_out(checkout, repo_dir)
    # Only now, because it may lie inside the checkout, which needs an empty folder.
    with blaming("working_dir"):
        working_dir.mkdir(parents=True, exist_ok=True)
        os.chdir(working_dir)
    for archive in launch["archives"]:
        destination = _locate(archive["destination"], start=working_dir)
        if archive["loose"] and not checkout:
            repo_dir = destination
        with blaming("repos" if archive["loose"] else "files"):
            tar = job.uploads[archive["upload"]]
            unpack(tar, destination, loose=archive["loose"], scratch=scratch)

    visibility = gpu_visibility(launch["gpu_ids_by_vendor"])
    environment = {
        **inherited(job.host_environment),
        **job_variables(str(working_dir), str(repo_dir), str(hostfile)),
        **(visibility if job.allotment is None else job.allotment),
        **launch["env"],
    }
    if launch["python"]:
        venv = job.folder / "venv"
        with blaming("python"):
            create_venv(venv, launch["python"], job.uv, environment)
        environment.setdefault("DSTACK_VENV_DIR", str(venv))
        environment["VIRTUAL_ENV"] = str(venv)
        environment["PATH"] = f"{venv / 'bin'}:{environment.get('PATH', os.defpath)}"
    return working_dir, environment


def _locate(path: str, start: Path) -> Path:
    if path == "~" or path.startswith("~/"):
        path = os.path.expanduser(path)
    return Path(os.path.normpath(start / path))
