"""Storage that outlives the jobs that mount it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from moorage.spec.interpolation import interpolate
from moorage.spec.mounts import VolumeMount
from moorage.spec.volume import CloudVolume, KubernetesVolume


class VolumeStatus(StrEnum):
    SUBMITTED = "submitted"
    ACTIVE = "active"
    FAILED = "failed"
    DELETING = "deleting"


class Site(NamedTuple):
    """Where a job must be to mount a volume."""

    backend: str
    region: str
    zone: str = ""


@dataclass(frozen=True, slots=True)
class Disk:
    """A cloud's volume, which one machine has at a time."""

    id: str
    zone: str
    is_blank: bool
    """We made it, and no job has had it."""
    machine_id: str | None = None
    """Committed before it is attached, and cleared after it is detached."""
    devices: tuple[str, ...] = ()
    """Set while it is attached."""


@dataclass(frozen=True, slots=True)
class Volume:
    id: str
    project_id: str
    user_id: str
    name: str
    configuration: CloudVolume | KubernetesVolume
    created_at: datetime
    status: VolumeStatus = VolumeStatus.SUBMITTED
    message: str | None = None
    size_bytes: int | None = None
    last_used_at: datetime | None = None
    disk: Disk | None = None
    """Set once a cloud has provided it."""

    @property
    def is_adopted(self) -> bool:
        return self._adopted_name is not None

    @property
    def backend_name(self) -> str:
        """A claim has part of our id, so that a new volume never gets a deleted namesake's data."""
        if isinstance(self.configuration, CloudVolume):
            return self.disk.id if self.disk else self._adopted_name or ""
        return self._adopted_name or f"moorage-{self.name}-{self.id[:8]}"

    @property
    def site(self) -> Site:
        zone = self.disk.zone if self.disk else ""
        return Site(self.configuration.backend, self.configuration.region, zone)

    @property
    def _adopted_name(self) -> str | None:
        wanted = self.configuration
        return wanted.volume_id if isinstance(wanted, CloudVolume) else wanted.claim_name


def names_in(mount: VolumeMount, job_num: int) -> list[str]:
    """The volumes of which a job mounts the first that exists. Raises `ValueError`."""
    values = {"dstack": dict.fromkeys(("node_rank", "job_num"), str(job_num))}
    names = [mount.name] if isinstance(mount.name, str) else mount.name
    return [interpolate(name, values) for name in names]
