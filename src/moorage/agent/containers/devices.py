"""What a container is given of its host: folders, GPUs and the fast network."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Mapping, Sequence

from ..environment import gpu_visibility
from ..failures import SetupFailed
from ..gpus import locate_amd_cards
from .engine import Engine


def prepare_mounts(engine: Engine, mounts: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    prepared = [(os.path.abspath(os.path.expanduser(source)), path) for source, path in mounts]
    for source, _ in prepared:
        try:
            with contextlib.suppress(FileExistsError):
                os.makedirs(source)
        except OSError as error:
            # Docker's daemon is root, and will create it.
            if engine.is_podman or not isinstance(error, PermissionError):
                message = f"volumes: this host could not create {source}: {error.strerror}."
                raise SetupFailed(message, "refused") from None
    return prepared


def list_amd_devices(ids: Sequence[str], root: Path = Path("/")) -> list[str]:
    if not ids:
        return []
    addresses = locate_amd_cards(root)
    nodes = [root / "dev/kfd"]
    nodes += [root / f"dev/dri/by-path/pci-{addresses.get(each)}-render" for each in ids]
    for node, purpose in zip(nodes, ("AMD GPUs", *ids)):
        if not node.exists():
            raise SetupFailed(f"This host has no device for {purpose}.", "refused")
    return [os.path.realpath(node) for node in nodes]


def list_rdma_devices(root: Path = Path("/")) -> list[str]:
    return sorted(str(node) for node in root.glob("dev/infiniband/*") if not node.is_dir())


def list_groups(devices: Sequence[str]) -> list[int]:
    """Those that a user other than root must be in to open the devices."""
    return sorted({os.stat(device).st_gid for device in devices} - {0})


def gpu_variables(ids_by_vendor: Mapping[str, Sequence[str]], privileged: bool) -> dict[str, str]:
    """Where NVIDIA's runtime is the default, an image's own `all` would get it every card."""
    variables = gpu_visibility(ids_by_vendor)
    if privileged:  # It has every device of the host.
        return variables
    return {"NVIDIA_VISIBLE_DEVICES": variables["NVIDIA_VISIBLE_DEVICES"]}
