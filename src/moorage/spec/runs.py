"""What tasks, services and dev environments have in common."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from moorage.spec.base import BaseConfiguration, Model, exclusive, is_unset, repeats
from moorage.spec.env import Env
from moorage.spec.errors import Problem
from moorage.spec.mounts import File, Mount, Repo
from moorage.spec.profiles import ProfileFields
from moorage.spec.resources import JobResources, Resources, usual_resources
from moorage.spec.scalars import (
    NonEmptyText,
    Percentage,
    is_number,
    matching,
    one_or_more,
    read_with,
)

_PythonVersion = Literal["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]


def _python(value: object) -> object:
    # YAML reads an unquoted 3.10 as the number 3.1.
    if value == 3.1:
        return "3.10"
    return str(value) if is_number(value) else value


PythonVersion = Annotated[_PythonVersion, read_with(_python, _PythonVersion | float)]
User = Annotated[str, matching(r"[^:-][^:]*(:[^:-][^:]*)?", "user or user:group, by name or id")]
Shell = Annotated[str, matching(r"sh|bash|/.*", "sh, bash or an absolute path")]
RunNames = Annotated[
    tuple[NonEmptyText, ...], Field(max_length=100), read_with(one_or_more, str | list[str])
]


class RegistryAuth(Model):
    """A login for pulling the image."""

    username: str
    """May use `${{ env.NAME }}` and `${{ secrets.NAME }}`."""
    password: str = Field(repr=False)
    """May use `${{ env.NAME }}` and `${{ secrets.NAME }}`."""


class BaseRun(ProfileFields, BaseConfiguration):
    hints = {
        **dict.fromkeys(Resources.model_fields, 'It belongs under "resources".'),
        "build": 'Put build steps in "commands", or in an image.',
        "pool_name": 'Use "fleets" instead.',
        "retry_policy": 'Use "retry" instead.',
        "termination_idle_time": 'Use "idle_duration" instead.',
        "termination_policy": 'Use "idle_duration" instead.',
    }

    image: str | None = None
    """The container image."""
    python: PythonVersion | None = None
    """The Python version of the default image. Not with `image`."""
    nvcc: bool | None = None
    """Use the default image that has the CUDA compiler."""
    docker: bool | None = None
    """Run Docker inside the job. Implies `privileged`. Not with `image`, `python` or `nvcc`."""
    privileged: bool = False
    """Run a privileged container."""
    registry_auth: RegistryAuth | None = None
    """A login for pulling the image."""
    user: User | None = None
    """`user` or `user:group`, by name or id. The image's if unset."""
    entrypoint: str | None = None
    """Split like a shell line; `commands` become its arguments."""
    shell: Shell | None = None
    """`sh`, `bash` or an absolute path. If unset, `sh` with `image` and `bash` without."""
    working_dir: str | None = None
    """An absolute path. The image's if unset."""
    env: Env = {}
    """Environment variables."""
    resources: JobResources = Field(default_factory=usual_resources)
    """The hardware of each job."""
    volumes: tuple[Mount, ...] = ()
    """Volumes and host directories to mount."""
    files: tuple[File, ...] = ()
    """Local files and directories to upload."""
    repos: tuple[Repo, ...] = ()
    """A Git repository to check out; at most one."""
    single_branch: bool | None = None
    """Clone one branch only. If unset, true except in a dev environment."""
    priority: Percentage | None = None
    """From 0 to 100; higher is placed first. 0 if unset."""
    after: RunNames | None = Field(default=None, exclude_if=is_unset)
    """Runs or sweeps that must be done first, at most 100. Not with `schedule`. Moorage only."""
    dstack: bool = False
    """Make the server reachable from inside the job. Moorage refuses `true`."""
    home_dir: str = "/root"
    """Retired. Moorage refuses any other value."""
    setup: tuple[str, ...] = ()
    """Legacy; commands that a dev environment runs before `init`. Refused in other runs."""

    @property
    def has_image(self) -> bool:
        """Whether it runs in a container whatever its fleet's `runtime`."""
        return bool(self.image or self.docker)

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        yield from image_conflicts(self)
        yield from exclusive(self, "schedule", "after")
        if len(self.repos) > 1:
            yield Problem(("repos", 1), "a run can have only one repo")


class Group(Model):
    """What the node groups of a task and the replica groups of a service have in common."""

    name: Annotated[
        str, matching(r"[a-z0-9][a-z0-9-]{0,39}", "up to 40 lower-case letters, digits and hyphens")
    ]
    """Unique in the run. The group's index if unset."""
    resources: JobResources = Field(default_factory=usual_resources)
    """The hardware of each job. Not inherited from the top level."""
    commands: tuple[str, ...] = ()
    """Shell commands. They share one shell, and the first that fails ends the job."""


def name_groups(groups: Any) -> Any:
    """Give each unnamed group its index for a name."""
    if not isinstance(groups, list | tuple):
        return groups
    return [
        {**group, "name": str(index)}
        if isinstance(group, dict) and group.get("name") is None
        else group
        for index, group in enumerate(groups)
    ]


def repeated_group_names(groups: Sequence[Group]) -> Iterator[Problem]:
    for index in repeats([group.name for group in groups]):
        yield Problem(("groups", index, "name"), f'another group is named "{groups[index].name}"')


def image_conflicts(model: Model) -> Iterator[Problem]:
    yield from exclusive(model, "image", "python")
    yield from exclusive(model, "docker", "image", "python", "nvcc")
