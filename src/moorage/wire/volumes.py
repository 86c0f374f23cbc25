"""Volumes."""

from typing import Any

from typing_extensions import TypedDict


class VolumeData(TypedDict):
    backend: str
    volume_id: str
    size_gb: int | None
    availability_zone: str | None


class Volume(TypedDict):
    id: str
    name: str
    user: str
    project_name: str
    configuration: dict[str, Any]
    external: bool
    created_at: str
    last_processed_at: str
    status: str
    status_message: str | None
    deleted: bool
    volume_id: str | None
    provisioning_data: VolumeData | None
    runs: list[str]
    """Ours: the unfinished runs that mount it."""
