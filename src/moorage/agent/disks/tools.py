"""Runs the programs that need root."""

from __future__ import annotations

import os
import subprocess

from ..failures import SetupFailed


def as_root(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = arguments if os.geteuid() == 0 else ("sudo", "-n", *arguments)
    env = {"PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin", "LC_ALL": "C"}
    try:
        return subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]}: {error.strerror}")


def check(done: subprocess.CompletedProcess[str], failure: str) -> str:
    """The program's output, if it succeeded."""
    if done.returncode:
        reason = " ".join(done.stderr.split()).rstrip(".") or f"status {done.returncode}"
        raise Unusable(f"{failure}: {reason}")
    return done.stdout


class Unusable(Exception):
    """The message is what follows "the disk"."""

    def for_path(self, path: str) -> SetupFailed:
        return SetupFailed(f"volumes: the disk for {path} {self}.")
