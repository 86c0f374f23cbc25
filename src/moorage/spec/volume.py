"""`type: volume`. The backend decides which other fields there are."""

from typing import Annotated, Literal, get_args

from moorage.spec.base import BaseConfiguration, Model, pick
from moorage.spec.scalars import IdleLimit, Size, Tags, read_with


class Volume(BaseConfiguration):
    type: Literal["volume"] = "volume"
    backend: str
    """Where the volume lives."""
    auto_cleanup_duration: IdleLimit = None
    """Delete it after this long unused. Never if unset. Not for an adopted volume."""
    tags: Tags | None = None
    """Tags for what is created in the backend."""


class CloudVolume(Volume):
    """A network disk in a cloud region. Moorage refuses every backend but `aws`."""

    backend: Literal["aws", "gcp", "runpod"]
    region: str
    """The region."""
    availability_zone: str | None = None
    """The zone."""
    size: Size | None = None
    """Required unless a volume is adopted."""
    volume_id: str | None = None
    """An existing volume to adopt."""


class KubernetesVolume(Volume):
    """A persistent volume claim."""

    backend: Literal["kubernetes"]
    region: str = ""
    """The name of the cluster's context."""
    size: Size | None = None
    """Required unless a claim is adopted."""
    claim_name: str | None = None
    """An existing claim to adopt."""
    storage_class_name: str | None = None
    """The storage class of a new claim."""
    access_modes: tuple[str, ...] = ("ReadWriteOnce",)
    """The access modes of a new claim."""
    read_only: bool = False
    """Mount it read-only."""


class ElasticVolume(Volume):
    """Storage that has neither a size nor a region. Moorage refuses it."""

    backend: Literal["daytona", "lium"]
    volume_id: str | None = None
    """An existing volume to adopt."""


_BY_BACKEND: dict[str, type[Volume]] = {
    backend: kind
    for kind in (CloudVolume, KubernetesVolume, ElasticVolume)
    for backend in get_args(kind.model_fields["backend"].annotation)
}


def parse_volume(value: object) -> Model:
    return pick("backend", _BY_BACKEND, value)


_AnyVolume = CloudVolume | KubernetesVolume | ElasticVolume
VolumeConfiguration = Annotated[_AnyVolume, read_with(parse_volume, _AnyVolume)]
