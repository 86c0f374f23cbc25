"""A Git checkout as a job can rebuild it: a commit to clone, and the rest as a patch."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from moorage.client.files import real_path
from moorage.wire.uploads import MAX_UPLOAD_BYTES

_LIMIT = f"the limit of {MAX_UPLOAD_BYTES // 1024**2}MB"
_AS_PATCH = ("--patch", "--binary", "--no-renames", "--ignore-submodules=untracked")
# Its mode gives a submodule away, or, if it is only edited, that it has no line of hashes.
_SUBMODULE = re.compile(
    rb"^diff --git a/(.*) b/.*\n(?:(?:index \S+|\w+ file mode) 160000$|--- )", re.M
)


@dataclass(frozen=True, slots=True)
class Snapshot:
    name: str
    url: str | None
    """None if no commit was ever pushed. The patch then holds every file."""
    branch: str | None = None
    commit: str | None = None
    patch: bytes = b""
    author_name: str | None = None
    author_email: str | None = None


def snapshot(folder: Path, revision: str | None = None) -> Snapshot:
    """The work tree as it is, or else `revision`. Raises `ValueError` if it can't be sent."""
    git = _Git(real_path(folder))
    root = Path(git.ask("rev-parse", "--show-toplevel"))
    if root != git.folder:
        raise ValueError(f"{git.folder} is inside the checkout {root}; name that folder instead")

    remote = _remote(git)
    if revision == git.find("branch", "--show-current"):
        revision = None
    tip = git.find("rev-parse", "--verify", "--end-of-options", f"{revision or 'HEAD'}^{{commit}}")
    if revision and not tip:
        tip = git.find("rev-parse", "--verify", f"refs/remotes/{remote}/{revision}")
    if revision and not tip:
        raise ValueError(f'{root} has no branch or commit "{revision}"')

    pushed = _latest_pushed(git, tip, remote) if tip and remote else None
    base = pushed or git.ask("hash-object", "-t", "tree", os.devnull)
    patch = (
        git.read("diff-tree", *_AS_PATCH, base, tip) if tip and revision else _changes(git, base)
    )
    if submodule := _SUBMODULE.search(patch):
        raise ValueError(
            f"the submodule {os.fsdecode(submodule[1])} differs from what is pushed, and a patch"
            ' can\'t carry that. Push it and this checkout, or send it through "files"'
        )
    return Snapshot(
        name=_as_text(root.name) or "repo",
        url=_url(git, remote) if remote and pushed else None,
        branch=_branch_with(git, pushed, remote) if remote and pushed else None,
        commit=pushed,
        patch=patch,
        author_name=_as_text(git.find("config", "user.name")),
        author_email=_as_text(git.find("config", "user.email")),
    )


def _as_text(name: str | None) -> str | None:
    return name and os.fsencode(name).decode(errors="replace")


def _remote(git: "_Git") -> str | None:
    remotes = git.ask("remote").split()
    tracked = git.find("config", f"branch.{git.find('branch', '--show-current')}.remote")
    return next((name for name in (tracked, "origin", *remotes) if name in remotes), None)


def _url(git: "_Git", remote: str) -> str:
    """Without a login that may be written into it: nobody asked us to send that."""
    url = re.sub(r"^(https?://)[^/]*@", r"\1", git.ask("remote", "get-url", "--", remote))
    return url if ":" in url.partition("/")[0] else str((git.folder / url).resolve())


def _latest_pushed(git: "_Git", tip: str, remote: str) -> str | None:
    unpushed = git.ask("rev-list", "--boundary", tip, "--not", f"--remotes={remote}").split()
    boundary = (commit[1:] for commit in unpushed if commit.startswith("-"))
    return next(boundary, None) if unpushed else tip


def _branch_with(git: "_Git", commit: str, remote: str) -> str | None:
    listing = ("for-each-ref", "--format=%(refname)", "--contains", commit)
    prefix = f"refs/remotes/{remote}/"
    branches = [ref.removeprefix(prefix) for ref in git.ask(*listing, prefix).split()]
    preferred = (git.find("branch", "--show-current"), "main", "master", *branches)
    return next((name for name in preferred if name in branches and name != "HEAD"), None)


def _changes(git: "_Git", base: str) -> bytes:
    """All that differs from `base`, untracked files included. The user's index stays as it is."""
    index = git.folder / git.ask("rev-parse", "--git-path", "index")
    untracked = git.read("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
    if nested := next((name for name in untracked if name.endswith(b"/")), None):
        raise ValueError(
            f"{os.fsdecode(nested)} is a checkout of its own, which a patch can't carry."
            ' List it in .gitignore, and in "files" if the job needs it'
        )
    sizes = {name: (git.folder / os.fsdecode(name)).lstat().st_size for name in untracked}
    if sum(sizes.values()) > MAX_UPLOAD_BYTES:
        largest = max(sizes, key=lambda name: sizes[name])
        raise ValueError(
            f"the untracked files are over {_LIMIT}; the largest is {os.fsdecode(largest)}"
            f" ({sizes[largest] / 1024**2:.1f}MB). Push them, or list them in .gitignore"
        )
    with tempfile.TemporaryDirectory() as drafts:
        draft = _Git(git.folder, index=Path(drafts, "index"))
        if index.exists():
            shutil.copy2(index, Path(drafts, "index"))
        if untracked:
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            draft.read(
                "add", "--intent-to-add", "--sparse", *from_input, given=b"\0".join(untracked)
            )
        return draft.read("diff-index", *_AS_PATCH, base)


class _Git:
    def __init__(self, folder: Path, index: Path | None = None) -> None:
        self.folder = folder
        self._env = {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}
        if index:
            self._env["GIT_INDEX_FILE"] = str(index)

    def ask(self, *arguments: str) -> str:
        return os.fsdecode(self.read(*arguments)).strip()

    def find(self, *arguments: str) -> str | None:
        """For questions that Git answers with a failure when there is no such thing."""
        try:
            return self.ask(*arguments) or None
        except ValueError:
            return None

    def read(self, *arguments: str, given: bytes = b"") -> bytes:
        command = ["git", "-C", str(self.folder), *arguments]
        done = subprocess.run(command, input=given, capture_output=True, env=self._env)
        if done.returncode:
            reason = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
            raise ValueError(f"{self.folder}: {reason}")
        if len(done.stdout) > MAX_UPLOAD_BYTES:
            raise ValueError(
                f"the changes that are not pushed come to {len(done.stdout) / 1024**2:.1f}MB,"
                f" over {_LIMIT}. Push them, or list large files in .gitignore"
            )
        return done.stdout
