"""Rebuilds the user's Git work tree: a clone, then their local changes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Mapping
from urllib.parse import urlsplit

from .failures import SetupFailed, run_tool
from .protocol import Checkout

# The user's own Git settings say how to reach a remote. They may not change a byte, or prompt.
_SETTINGS = (
    "core.autocrlf=false",
    "core.eol=lf",
    "core.safecrlf=false",
    "core.symlinks=true",
    f"core.attributesFile={os.devnull}",
    f"core.hooksPath={os.devnull}",
    "core.askPass=",
    "apply.whitespace=nowarn",
    "apply.ignoreWhitespace=no",
)
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
_TOKEN_HELPER = """!f() { printf 'username=oauth2\\npassword=%s\\n' "$REPO_TOKEN"; }; f"""
_SSH_WITH_KEY = (
    'ssh -i "$REPO_KEY_FILE" -o IdentitiesOnly=yes -o BatchMode=yes'
    " -o StrictHostKeyChecking=accept-new"
)


def check_out(
    checkout: Checkout,
    destination: Path,
    patch: IO[bytes] | None,
    *,
    key_file: Path,
    env: Mapping[str, str],
) -> None:
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        refuse_occupied(checkout, str(destination))
        return
    destination.mkdir(parents=True, exist_ok=True)
    git = _Git(destination, env)
    if checkout["url"] is None:
        git.run("create the repository", "init", "--quiet")
    else:
        try:
            if checkout["token"]:
                git.use_token(checkout["token"], checkout["url"])
            if checkout["private_key"]:
                git.use_key(checkout["private_key"], key_file)
            _clone(git, checkout["url"], checkout)
        finally:
            key_file.unlink(missing_ok=True)

    lasting_settings = {
        "core.autocrlf": "false",
        "user.name": checkout["author_name"],
        "user.email": checkout["author_email"],
    }
    for name, value in lasting_settings.items():
        if value:
            git.run(f"set {name}", "config", "--", name, value)
    if patch and os.fstat(patch.fileno()).st_size:
        git.run("apply your local changes", "apply", stdin=patch)


def refuse_occupied(checkout: Checkout, destination: str) -> None:
    """Fail the job, unless it asked to do without its checkout in this case."""
    if not checkout["skip_if_exists"]:
        raise SetupFailed(
            f"repos: {destination} already exists and is not empty."
            " Choose another path, or set if_exists: skip."
        )


def _clone(git: _Git, url: str, checkout: Checkout) -> None:
    options = ["--quiet", "--no-checkout", "--origin=origin"]
    if checkout["single_branch"]:
        options.append("--single-branch")
    branch, commit = checkout["branch"], checkout["commit"]
    try:
        git.run("clone", "clone", *options, *[f"--branch={branch}"] * bool(branch), "--", url, ".")
    except SetupFailed:
        # A branch is often deleted once it is merged, while its commits live on in another.
        if not (branch and commit):
            raise
        git.run("clone", "clone", *options, "--", url, ".")

    if not commit:
        git.run("check out the branch", "reset", "--quiet", "--hard")
    elif commit.startswith("-"):
        raise SetupFailed(f'repos: "{commit}" is not a commit.')
    else:
        if not git.has_commit(commit):
            every_branch = "+refs/heads/*:refs/remotes/origin/*"
            git.run(f"fetch {commit}", "fetch", "--quiet", "--tags", "origin", every_branch)
        git.run(f"check out {commit}", "reset", "--quiet", "--hard", commit, "--")
    if (git.work_tree / ".gitmodules").exists():
        git.run("clone the submodules", "submodule", "--quiet", "update", "--init", "--recursive")


class _Git:
    def __init__(self, work_tree: Path, env: Mapping[str, str]) -> None:
        self.work_tree = work_tree
        self._env = {**env, **_NO_PROMPTS}
        self._settings = list(_SETTINGS)

    def use_token(self, token: str, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https"):
            # Only the repo's own server gets the token, and no helper of the user's stores it.
            helper = f"credential.{parts.scheme}://{parts.netloc.rpartition('@')[2]}.helper"
            self._settings += [f"{helper}=", f"{helper}={_TOKEN_HELPER}"]
            self._env["REPO_TOKEN"] = token

    def use_key(self, private_key: str, key_file: Path) -> None:
        key_file.touch(mode=0o600)
        key_file.write_text(private_key.rstrip("\n") + "\n")
        self._env.update(GIT_SSH_COMMAND=_SSH_WITH_KEY, REPO_KEY_FILE=str(key_file))

    def has_commit(self, commit: str) -> bool:
        try:
            self.run(f"find {commit}", "cat-file", "-e", f"{commit}^{{commit}}")
        except SetupFailed:
            return False
        return True

    def run(self, purpose: str, *arguments: str, stdin: IO[bytes] | None = None) -> None:
        settings = [word for setting in self._settings for word in ("-c", setting)]
        run_tool(
            ["git", *settings, *arguments],
            failure=f"repos: could not {purpose}",
            cwd=self.work_tree,
            env=self._env,
            stdin=stdin,
            secret=self._env.get("REPO_TOKEN"),
        )
