"""The `projects` of the server's settings, which list the backends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator

from moorage.backends.aws.settings import AwsSettings
from moorage.control.bootstrap import PROJECT
from moorage.server.backends.aws import AwsBackend
from moorage.server.backends.clusters import ClusterEntry
from moorage.server.backends.kubernetes import KubernetesBackend
from moorage.server.backends.slurm import SlurmBackend
from moorage.server.errors import StartupError
from moorage.spec.base import Model, pick
from moorage.spec.document import Document
from moorage.spec.errors import Problem, show
from moorage.spec.profiles import Backend
from moorage.spec.scalars import NonEmptyText

BackendEntry = ClusterEntry | AwsSettings

_BACKENDS: dict[str, type[Model]] = {
    "aws": AwsBackend,
    "kubernetes": KubernetesBackend,
    "slurm": SlurmBackend,
}
_LACKING = [backend for backend in get_args(Backend) if backend not in _BACKENDS]


def _backend(value: object) -> Model | str:
    """Of a backend that we lack, only the type."""
    if isinstance(value, dict) and value.get("type") in _LACKING:
        return str(value["type"])
    return pick("type", _BACKENDS, value)


class ProjectSettings(Model):
    name: NonEmptyText
    backends: tuple[Annotated[Any, BeforeValidator(_backend)], ...] | None = None


def read_backends(
    projects: Sequence[ProjectSettings], document: Document, folder: Path
) -> tuple[list[BackendEntry], list[Problem]]:
    """Also what has no effect. Paths in the settings are relative to `folder`."""
    clusters: dict[str, ClusterEntry] = {}
    clouds: list[AwsSettings] = []
    unused: list[Problem] = []
    for number, project in enumerate(projects):
        for index, backend in enumerate(project.backends or ()):
            where = ("projects", number, "backends", index)
            if project.name != PROJECT:
                unused.append(Problem(where, f'has no effect: the only project is "{PROJECT}"'))
            elif isinstance(backend, str):
                unused.append(
                    Problem(where, f"has no effect: {show(backend)} is not supported yet")
                )
            elif isinstance(backend, AwsBackend):
                if clouds:
                    unused.append(Problem(where, 'has no effect: "aws" is already listed'))
                else:
                    clouds.append(backend.as_settings(folder))
            else:
                for entry in backend.entries(folder):
                    if clusters.setdefault(entry.region, entry) is not entry:
                        message = f"another cluster is named {show(entry.region)}. Rename one"
                        (repeat,) = document.locate([Problem(where, message)])
                        raise StartupError(repeat.describe(document.source))
    return [*clusters.values(), *clouds], unused
