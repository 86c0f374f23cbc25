"""Which folder of the node is behind each path that a run names in its container."""

from __future__ import annotations

import posixpath
from pathlib import Path

from ..archives import is_within, unpack
from ..containers.filesystem import locate
from ..failures import blaming
from ..preparation import Job


class Layout:
    def __init__(
        self, folder: Path, mounts: list[tuple[str, str]], home: str, wanted: str, exists: bool
    ) -> None:
        self.mounts = mounts
        self._folder = folder
        self._home = home
        self.working_dir = locate(wanted, "/", home)
        self._has_working_dir = exists

    def furnish(self, job: Job) -> str:
        """Build the repo and the files, and return where the repo is."""
        checkout, repo_dir = job.launch["checkout"], self.working_dir
        if checkout:
            repo_dir = locate(checkout["destination"], self.working_dir, self._home)
            with blaming("repos"):
                job.check_out(checkout, self._back(repo_dir))
        if not self._has_working_dir:
            with blaming("working_dir"):
                self._back(self.working_dir).mkdir(parents=True, exist_ok=True)
        for archive in job.launch["archives"]:
            path = locate(archive["destination"], self.working_dir, self._home)
            loose = archive["loose"]
            if loose and not checkout:
                repo_dir = path
            with blaming("repos" if loose else "files"):
                if loose:
                    self._back(path).mkdir(parents=True, exist_ok=True)
                tar = job.uploads[archive["upload"]]
                unpack(tar, self._back(path), loose=loose, scratch=self._folder)
        self.mounts.sort(key=lambda mount: mount[1])  # A folder comes before what is inside it.
        return repo_dir

    def _back(self, path: str) -> Path:
        """Inside the deepest mount that holds it, or else as a mount of its own."""
        for source, target in sorted(self.mounts, key=lambda mount: -len(mount[1])):
            if posixpath.commonpath([path, target]) == target:
                found = Path(source, posixpath.relpath(path, target))
                # A link that came with the job's files means the container's root, not the node's.
                is_ours = self._folder in Path(source).parents
                if is_ours and not is_within(found, self._folder.resolve()):
                    raise ValueError(f"{path} is behind a link that leads outside the job's files")
                return found
        if path == "/":
            raise ValueError("nothing can be put at / itself on Slurm. Choose a folder")
        self.mounts.append((str(self._folder / f"mount-{len(self.mounts)}"), path))
        return Path(self.mounts[-1][0])
