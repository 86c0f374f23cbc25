"""What a job finds on its disk: volumes, host directories, uploaded files and a repository."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from moorage.spec.base import Model, exclusive
from moorage.spec.errors import Problem
from moorage.spec.scalars import is_word, matching, read_with
from moorage.spec.validation import expected

_DRIVE = r"[A-Za-z]:[\\/]"
_LOCAL_THEN_REMOTE = re.compile(rf"((?:{_DRIVE})?[^:]*)(?::([^:]*))?")
# The colon before a URL's port, and the one in git@host:path, are not separators.
_URL_THEN_REMOTE = re.compile(
    r"((?:[a-z+]+://[^/]*+(?<!:)(?=/)|[a-z+]+://|[^@:/]+@[^:/]+:)[^:]*)(?::([^:]*))?"
)


def _mount_path(path: str) -> str:
    parsed = PurePosixPath(path)
    if not parsed.is_absolute() or ".." in parsed.parts:
        raise ValueError(expected('an absolute path without ".."', path))
    return str(parsed)


def _volume_names(value: object) -> str | tuple[str, ...]:
    if is_word(value):
        return str(value)
    if isinstance(value, list | tuple) and all(map(is_word, value)):
        return tuple(map(str, value))
    raise ValueError(expected("a name or a list of names", value))


def _source_and_target(value: object, source_field: str) -> object:
    if isinstance(value, str) and value.count(":") == 1:
        source, target = value.split(":")
        return {source_field: source, "path": target}
    return value


MountPath = Annotated[str, AfterValidator(_mount_path)]


class VolumeMount(Model):
    """A network volume. Shorthand: `name:/path`."""

    shorthand = ("string",)
    written_as = "volume:/path or /host/path:/path"

    name: Annotated[str | tuple[str, ...], BeforeValidator(_volume_names)]
    """The volume, or several of which one is mounted."""
    path: MountPath
    """Where the job sees it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return _source_and_target(value, "name")


class InstanceMount(Model):
    """A directory of the host. Shorthand: `/host/path:/path`."""

    shorthand = ("string",)
    written_as = VolumeMount.written_as

    instance_path: MountPath
    """The directory on the host."""
    path: MountPath
    """Where the job sees it."""
    optional: bool = False
    """Also admit backends that cannot mount host directories."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return _source_and_target(value, "instance_path")


def _mount(value: object) -> VolumeMount | InstanceMount:
    if isinstance(value, dict):
        on_host = "instance_path" in value or "optional" in value
    elif isinstance(value, str):
        on_host = "/" in value.partition(":")[0]
    else:
        on_host = isinstance(value, InstanceMount)
    return (InstanceMount if on_host else VolumeMount).model_validate(value)


Mount = Annotated[VolumeMount | InstanceMount, read_with(_mount, VolumeMount | InstanceMount)]


class File(Model):
    """A file or directory to upload. Shorthand: `local`, `local:remote`."""

    shorthand = ("string",)
    written_as = "a path, or local:remote"

    local_path: str
    """Relative to the configuration file."""
    path: Annotated[str, matching(r"[^\\]*", "a path with forward slashes")]
    """Where the job sees it, relative to its working directory."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str) and (paths := _LOCAL_THEN_REMOTE.fullmatch(value)):
            return {"local_path": paths[1], "path": paths[1] if paths[2] is None else paths[2]}
        return value


class Repo(Model):
    """A Git repository. Shorthand: `.`, `..:/src`, `https://host/repo`, `git@host:repo:/src`."""

    shorthand = ("string",)
    written_as = "a path or a Git URL, optionally followed by :/path"

    local_path: str | None = None
    """A checkout, relative to the configuration file. Its local changes are sent too."""
    url: str | None = None
    """A repository to clone, instead of `local_path`."""
    branch: str | None = None
    """The current or the default branch if unset."""
    hash: str | None = None
    """The commit."""
    path: Annotated[str, matching(r"(?s)(?!~[^/]).*", "a path that doesn't start with ~user")] = "."
    """Where the job sees it, relative to its working directory. May start with `~/`."""
    if_exists: Literal["error", "skip"] = "error"
    """What to do if `path` is not empty."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        for field, grammar in (("url", _URL_THEN_REMOTE), ("local_path", _LOCAL_THEN_REMOTE)):
            if parts := grammar.fullmatch(value):
                return {field: parts[1], "path": parts[2] or "."}
        return value

    def conflicts(self) -> Iterator[Problem]:
        yield from exclusive(self, "local_path", "url")
        if not self.local_path and not self.url:
            yield Problem((), 'needs "local_path" or "url"')
