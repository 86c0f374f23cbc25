"""Storage that outlives the jobs that mount it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from moorage.spec.interpolation import interpolate
from moorage.spec.mounts import VolumeMount
from moorage.spec.volume import KubernetesVolume


class VolumeStatus(StrEnum):
    SUBMITTED = "submitted"
    ACTIVE = "active"
    FAILED = "failed"
    DELETING = "deleting"


@dataclass(frozen=True, slots=True)
class Volume:
    id: str
    project_id: str
    user_id: str
    name: str
    configuration: KubernetesVolume
    created_at: datetime
    status: VolumeStatus = VolumeStatus.SUBMITTED
    message: str | None = None
    size_bytes: int | None = None

    @property
    def is_adopted(self) -> bool:
        return self.configuration.claim_name is not None

    @property
    def claim_name(self) -> str:
        """With part of its id, so that a new volume never gets a deleted namesake's data."""
        return self.configuration.claim_name or f"moorage-{self.name}-{self.id[:8]}"


def names_in(mount: VolumeMount, job_num: int) -> list[str]:
    """The volumes of which a job mounts the first that exists. Raises `ValueError`."""
    values = {"dstack": dict.fromkeys(("node_rank", "job_num"), str(job_num))}
    names = [mount.name] if isinstance(mount.name, str) else mount.name
    return [interpolate(name, values) for name in names]
