"""The seven kinds of file, told apart by `type`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, TypeAdapter

from moorage.spec.base import Model, pick
from moorage.spec.dev_environment import DevEnvironment
from moorage.spec.document import Document
from moorage.spec.fleet import Fleet
from moorage.spec.gateway import Gateway
from moorage.spec.preset import Preset
from moorage.spec.scalars import read_with
from moorage.spec.service import Service
from moorage.spec.task import Task
from moorage.spec.volume import CloudVolume, ElasticVolume, KubernetesVolume, Volume, parse_volume

_RUNS: dict[str, type[Model]] = {
    "task": Task,
    "service": Service,
    "dev-environment": DevEnvironment,
}
_ALL: dict[str, type[Model]] = {
    **_RUNS,
    "fleet": Fleet,
    "volume": Volume,
    "gateway": Gateway,
    "preset": Preset,
}


def _run(value: object) -> Model:
    return pick("type", _RUNS, value)


def _configuration(value: object) -> Model:
    if isinstance(value, dict) and value.get("type") == "volume":
        return parse_volume(value)
    return pick("type", _ALL, value)


_AnyRun = Task | Service | DevEnvironment
Configuration = _AnyRun | Fleet | CloudVolume | KubernetesVolume | ElasticVolume | Gateway | Preset
RunConfiguration = Annotated[_AnyRun, read_with(_run, _AnyRun)]

CONFIGURATION: TypeAdapter[Configuration] = TypeAdapter(
    Annotated[Any, BeforeValidator(_configuration)], config=ConfigDict(defer_build=True)
)
"""Validates any configuration, and builds only the model of the type that it is given."""


def parse_configuration(document: Document) -> Configuration:
    return document.parse(CONFIGURATION)
