"""Where a job's files go, and whose they are, decided without a look at its image."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from moorage.backends.executor import Launch

DEFAULT_WORKING_DIR = "/workflow"
"""Stands in for the image's, which we can't know, if a relative path needs one."""
_HOME_OF_OTHERS = "/home/moorage"


class Unfit(Exception):
    """No pod can do what the launch asks. The message starts with the field of the user's file."""


@dataclass(frozen=True, slots=True)
class Account:
    uid: int
    gid: int | None


@dataclass(frozen=True, slots=True)
class Layout:
    """All paths are absolute."""

    account: Account | None = None
    """None is the image's."""
    working_dir: str | None = None
    """None is the image's."""
    repo_dir: str | None = None
    home: str | None = None
    """Set if we had to choose it."""
    checkout: str | None = None
    archives: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    """The outermost of what we deliver. Each is mounted over whatever the image has there."""


def lay_out(launch: Launch) -> Layout:
    assert launch.container is not None
    account = _account(launch.container.user)
    checkout = [launch.checkout.destination] if launch.checkout else []
    wanted = [*checkout, *(archive.destination for archive in launch.archives)]
    our_home = _HOME_OF_OTHERS if account and account.uid and "HOME" not in launch.env else None
    home = launch.env.get("HOME") or our_home or "/root"

    def locate(path: str, start: str) -> str:
        path = home + path[1:] if _is_in_home(path) else path
        return "/" + posixpath.normpath(posixpath.join(start, path)).lstrip("/")

    given = launch.working_dir
    working_dir = None
    if given or any(map(_is_relative, wanted)):
        working_dir = locate(given or ".", DEFAULT_WORKING_DIR)
    places = [locate(path, working_dir or "/") for path in wanted]
    archives = places[len(checkout) :]
    loose = [path for path, each in zip(archives, launch.archives, strict=True) if each.loose]
    if "/" in places:
        raise Unfit('files, repos: on Kubernetes, "/" can\'t be a destination. Name a folder.')
    if launch.checkout and launch.checkout.skip_if_exists:
        _refuse_to_hide_a_mount(places[0], launch)

    uses_home = any(map(_is_in_home, [given or "", *wanted]))
    ours = list(places)
    if places and _is_relative(given or ".") and working_dir:
        ours.append(DEFAULT_WORKING_DIR)
    if places and uses_home and our_home:
        ours.append(our_home)
    return Layout(
        account=account,
        working_dir=working_dir,
        repo_dir=places[0] if checkout else loose[-1] if loose else working_dir,
        home=our_home if uses_home else None,
        checkout=places[0] if checkout else None,
        archives=tuple(archives),
        roots=_outermost(ours),
    )


def _account(user: str | None) -> Account | None:
    if user is None:
        return None
    ids = re.fullmatch(r"(root|[0-9]+)(?::(root|[0-9]+))?", user)
    if not ids:
        raise Unfit(f'user: Kubernetes can\'t look up "{user}". Use ids, such as "1000:1000".')
    uid, gid = (each and each.replace("root", "0") for each in ids.groups())
    return Account(int(uid), int(gid) if gid else None)


def _refuse_to_hide_a_mount(destination: str, launch: Launch) -> None:
    assert launch.container is not None
    mounts, volumes = launch.container.mounts, launch.container.volumes
    for path in [each.path for each in mounts] + [each.path for each in volumes]:
        if PurePosixPath(destination).is_relative_to(path):
            raise Unfit(
                f"repos: on Kubernetes, if_exists: skip can't look into the volume at {path}."
                " Choose a path outside it."
            )


def _is_in_home(path: str) -> bool:
    return path == "~" or path.startswith("~/")


def _is_relative(path: str) -> bool:
    return not path.startswith("/") and not _is_in_home(path)


def _outermost(paths: list[str]) -> tuple[str, ...]:
    known = set(paths)
    return tuple(
        path for path in sorted(known) if known.isdisjoint(map(str, PurePosixPath(path).parents))
    )
