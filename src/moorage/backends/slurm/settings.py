"""How one cluster is reached and used. Cheap to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from moorage.model.hardware import GpuModel


@dataclass(frozen=True, slots=True)
class Login:
    hostname: str
    port: int
    user: str
    private_key: Path | str = field(repr=False)
    """A file, which is read at each connection, or the key itself."""


@dataclass(frozen=True, slots=True)
class SlurmSettings:
    name: str
    route: tuple[Login, ...]
    """Any jump host, then the login node."""
    gpu_partitions: Mapping[str, GpuModel] | None = None
    """None takes the models from the GRES types, in every partition."""
    cpu_partitions: tuple[str, ...] | None = None
    account: str | None = None
    qos: str | None = None
    work_dir: str = "~"
