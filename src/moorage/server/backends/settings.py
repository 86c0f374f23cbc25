"""The `projects` of the server's settings, which list the backends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn, get_args

from pydantic import BeforeValidator

from moorage.backends.aws.settings import AwsSettings
from moorage.control.projects import NAME
from moorage.server.backends.aws import AwsBackend
from moorage.server.backends.clusters import ClusterEntry
from moorage.server.backends.kubernetes import KubernetesBackend
from moorage.server.backends.slurm import SlurmBackend
from moorage.server.errors import StartupError
from moorage.spec.base import Model, pick
from moorage.spec.document import Document
from moorage.spec.errors import FieldPath, Problem, show
from moorage.spec.profiles import Backend
from moorage.spec.scalars import matching

BackendEntry = ClusterEntry | AwsSettings
Projects = dict[str, list[BackendEntry]]
"""By name. Equal entries are one backend, which their projects share."""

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
    name: Annotated[str, matching(NAME.pattern, "up to 50 lower-case letters, digits, _ and -")]
    backends: tuple[Annotated[Any, BeforeValidator(_backend)], ...] | None = None


def read_projects(
    listed: Sequence[ProjectSettings], document: Document, folder: Path
) -> tuple[Projects, list[Problem]]:
    """Also what has no effect. Paths in the settings are relative to `folder`."""

    def refuse(where: FieldPath, message: str) -> NoReturn:
        (problem,) = document.locate([Problem(where, message)])
        raise StartupError(problem.describe(document.source))

    projects: Projects = {}
    clusters: dict[str, ClusterEntry] = {}
    unused: list[Problem] = []
    for number, project in enumerate(listed):
        if project.name in projects:
            refuse(("projects", number, "name"), "this project is already listed")
        own = projects[project.name] = []
        for index, backend in enumerate(project.backends or ()):
            where = ("projects", number, "backends", index)
            if isinstance(backend, str):
                unused.append(
                    Problem(where, f"has no effect: {show(backend)} is not supported yet")
                )
            elif not isinstance(backend, AwsBackend):
                for entry in backend.entries(folder):
                    if clusters.setdefault(entry.region, entry) != entry:
                        refuse(where, _clash(entry.region))
                    own.append(entry)
            elif any(isinstance(each, AwsSettings) for each in own):
                unused.append(Problem(where, 'has no effect: "aws" is already listed'))
            else:
                own.append(backend.as_settings(folder))
    return projects, unused


def _clash(name: str) -> str:
    if not name:
        return 'another cluster has no name either, and differs. Name them in "contexts"'
    return f"another cluster is named {show(name)}, and differs. Rename one, or make them the same"
