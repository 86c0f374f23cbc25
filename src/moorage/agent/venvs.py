"""Gives a job the Python that it asked for, with a `pip` of its own, and needs no index."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Mapping

from .failures import SetupFailed, run_tool

_PIP_THROUGH_UV = '#!/bin/sh\nexec "${0%/*}/uv" pip "$@"\n'


def create_venv(venv: Path, version: str, uv_name: str, env: Mapping[str, str]) -> None:
    # Its installer puts it where only a login shell looks.
    uv = shutil.which(uv_name) or shutil.which(os.path.expanduser("~/.local/bin/uv"))
    if not uv:
        raise SetupFailed("python: uv is not installed on this host.", "refused")

    def run_uv(*arguments: str) -> None:
        failure = f"python: could not set up Python {version}"
        run_tool([uv, "--quiet", *arguments], failure=failure, cwd=venv.parent, env=env)

    # `--seed` would ask an index for pip, and `ensurepip` takes seconds.
    run_uv("venv", "--no-project", f"--python={version}", str(venv))
    (venv / "bin/uv").symlink_to(uv)
    wheel = _find_pip_wheel(venv)
    if wheel:
        run_uv("pip", "install", "--no-config", "--offline", f"--python={venv}", str(wheel))
    else:
        # Without one, `pip install` would reach the host's pip and go outside the venv.
        (venv / "bin/pip").write_text(_PIP_THROUGH_UV)
        (venv / "bin/pip").chmod(0o755)


def _find_pip_wheel(venv: Path) -> Path | None:
    """The pip that came with the interpreter, where CPython or a distribution keeps it."""
    prefix = (venv / "bin/python").resolve().parent.parent
    library = next(venv.glob("lib/*")).name
    wheels = (
        *prefix.glob(f"lib/{library}/ensurepip/_bundled/pip-*.whl"),
        *prefix.glob("share/python-wheels/pip-*.whl"),
    )
    return wheels[0] if wheels else None
