"""The run's own folders and files: built on the host, so that the image needs no Git or tar."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator

from ..archives import unpack
from ..checkout import refuse_occupied
from ..failures import SetupFailed, blaming, is_about_a_full_disk
from ..preparation import Job
from .accounts import find_account, is_root
from .engine import EngineError
from .filesystem import ROOT, Filesystem, locate
from .images import Image


def needs_survey(job: Job, user: str) -> bool:
    """Whether the image's files must be seen before the container can be defined."""
    launch = job.launch
    if launch["checkout"]:
        return True
    has_peers = launch["container"] and launch["container"]["peer_key"]
    return not is_root(user) and bool(launch["working_dir"] or launch["archives"] or has_peers)


class Contents:
    def __init__(self, job: Job, image: Image, user: str, survey: Filesystem | None) -> None:
        """`survey` shows the image and the mounts, and is there if `needs_survey`."""
        self._job = job
        launch = job.launch
        self.account = ROOT
        if survey and not is_root(user):
            self.account = find_account(user, survey.read("/etc/passwd"), survey.read("/etc/group"))
        self._home = launch["env"].get("HOME") or image.env.get("HOME") or self.account.home
        self.working_dir = self._locate(launch["working_dir"] or ".", start=image.working_dir)
        self._new_folders: list[tuple[str, str]] = []
        self._staged: list[tuple[str, Path, str]] = []

        checkout = launch["checkout"]
        repos = [checkout] if checkout else [each for each in launch["archives"] if each["loose"]]
        self.repo_dir = self._locate(repos[-1]["destination"] if repos else ".", self.working_dir)
        self._checks_out = False
        if survey and checkout:
            with _blaming_in_container("repos", self.repo_dir):
                self._checks_out = survey.is_vacant(self.repo_dir)
            if self._checks_out:
                self._new_folders.append(("repos", self.repo_dir))
            else:
                refuse_occupied(checkout, self.repo_dir)
        if survey:
            with _blaming_in_container("working_dir", self.working_dir):
                if not survey.exists(self.working_dir):
                    self._new_folders.append(("working_dir", self.working_dir))

    def stage(self, folder: Path) -> None:
        """Each gets a folder of its own, so that a link in one can't lead another onto the host."""
        job, checkout = self._job, self._job.launch["checkout"]
        if checkout and self._checks_out:
            with blaming("repos"):
                job.check_out(checkout, folder / "repo")
            self._staged.append(("repos", folder / "repo", self.repo_dir))
        for number, archive in enumerate(job.launch["archives"]):
            field, staged = "repos" if archive["loose"] else "files", folder / str(number)
            with blaming(field):
                if archive["loose"]:
                    staged.mkdir(parents=True)
                tar = job.uploads[archive["upload"]]
                unpack(tar, staged, loose=archive["loose"], scratch=folder)
            destination = self._locate(archive["destination"], self.working_dir)
            self._staged.append((field, staged, destination))

    def deliver(self, filesystem: Filesystem) -> None:
        # The engine would create them too, but for root.
        for field, folder in self._new_folders if self.account.uid else ():
            with _blaming_in_container(field, folder):
                filesystem.give_folder(folder, self.account)
        for field, staged, destination in self._staged:
            with _blaming_in_container(field, destination):
                filesystem.copy_in(staged, destination, self.account)

    def _locate(self, path: str, start: str) -> str:
        return locate(path, start, self._home)


@contextlib.contextmanager
def _blaming_in_container(field: str, path: str) -> Iterator[None]:
    try:
        with blaming(field):
            yield
    except EngineError as error:
        if is_about_a_full_disk(str(error)):
            raise
        raise SetupFailed(f"{field}: could not use {path} in the container: {error}.") from None
