"""The command lines of Pyxis and Apptainer. Logins and variables are never among their words."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from ..failures import SetupFailed
from ..protocol import Container
from .protocol import Engine

_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")


class Wish(NamedTuple):
    container: Container
    name: str
    """By which Pyxis finds the image again that it has unpacked."""
    mounts: Sequence[tuple[str, str]]
    home: Path
    """An empty folder, which stands in for the user's."""
    allotment: Mapping[str, str]


def command_line(engine: Engine, wish: Wish) -> list[str]:
    """What comes before the words of a command."""
    for path in (path for mount in wish.mounts for path in mount):
        if re.search(r"[,:\n]", path):
            raise SetupFailed(f'files, repos, volumes: {engine} can\'t mount "{path}".')
    mounts = ",".join(f"{source}:{path}" for source, path in wish.mounts)
    image, allotment = wish.container["image"], wish.allotment
    if engine == "pyxis":
        return [
            *("srun", "--quiet", "--overlap", "--nodes=1", "--ntasks=1", "--unbuffered"),
            f"--nodelist={allotment['SLURMD_NODENAME']}",
            f"--cpus-per-task={allotment.get('SLURM_CPUS_PER_TASK', '1')}",
            *("--mpi=none", "--export=ALL"),
            f"--container-image={_enroot_reference(image)}",
            f"--container-name={wish.name}",
            f"--container-mounts={mounts}",
            *("--container-writable", "--container-remap-root", "--no-container-mount-home"),
        ]
    gpus = ["--rocm"] if os.path.exists("/dev/kfd") else ["--nv"]
    has_gpus = any(name.endswith("_VISIBLE_DEVICES") for name in allotment)
    return [
        *(engine, "--silent", "exec", "--no-eval", "--writable-tmpfs", "--no-mount=cwd", "--pwd=/"),
        f"--home={wish.home}:{os.path.expanduser('~')}",
        f"--bind={mounts}",
        *(gpus if has_gpus else ()),
        image if image.startswith("/") else f"docker://{image}",
    ]


def entrypoint(engine: Engine) -> list[str]:
    """Each engine turns the image's entrypoint and arguments into a script."""
    return ["/bin/sh", "/etc/rc" if engine == "pyxis" else "/.singularity.d/runscript"]


def log_in(engine: Engine, container: Container, private_folder: Path) -> dict[str, str]:
    """The variables that give the engine the run's login. Enroot reads it from a file."""
    if not container["registry_login"]:
        return {}
    user, password = container["registry_login"]
    if engine != "pyxis":
        prefix = f"{engine.upper()}_DOCKER"
        return {f"{prefix}_USERNAME": user, f"{prefix}_PASSWORD": password}
    if re.search(r"\s", user + password):
        raise SetupFailed("registry_auth: Pyxis can't use a login that has a space in it.")
    registry = _split_image(container["image"])[0] or _DOCKER_HUB[-1]
    login = f"login {user} password {password}\n"
    # The second entry is for the token service that the registry names.
    credentials = f"machine {registry.partition(':')[0]} {login}default {login}"
    private_folder.mkdir(mode=0o700)
    (private_folder / ".credentials").write_text(credentials)
    return {"ENROOT_CONFIG_PATH": str(private_folder)}


def _enroot_reference(image: str) -> str:
    if image.startswith("/"):
        return image
    registry, name = _split_image(image)
    return f"{registry}#{name}" if registry else name


def _split_image(image: str) -> tuple[str | None, str]:
    first, slash, rest = image.partition("/")
    if not slash or not (re.search(r"[.:]", first) or first == "localhost"):
        return None, image
    return None if first in _DOCKER_HUB else first, rest
