"""Reads and writes a container's files through its engine, before it has started.

Mounting the state folder instead would fail wherever the engine can't see it, as on NFS that
squashes root, and would leave files there that this user can't delete.
"""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import tarfile
import tempfile
import time
from pathlib import Path, PurePosixPath
from typing import IO, Iterator, Mapping, NamedTuple

from .engine import Engine, EngineError

_MOST_LINKS = 8


class Account(NamedTuple):
    uid: int
    gid: int
    name: str | None
    """None if the image's /etc/passwd doesn't list it."""
    home: str


ROOT = Account(0, 0, "root", "/root")


def locate(path: str, start: str, home: str) -> str:
    """What a path of the run's means in its container."""
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return "/" + posixpath.normpath(posixpath.join("/", start, path)).lstrip("/")


class Filesystem:
    def __init__(self, engine: Engine, container_id: str, scratch: Path) -> None:
        self._engine = engine
        self._route = f"/containers/{container_id}/archive"
        self._scratch = scratch

    def exists(self, path: str) -> bool:
        with _unless_missing(), self._engine.open("HEAD", self._route, {"path": path}):
            return True
        return False

    def is_vacant(self, path: str) -> bool:
        """Whether it is missing, or an empty folder."""
        with _unless_missing(), self._fetch(path) as (tar, top):
            return not top or (top.isdir() and not tar.next())
        return True

    def read(self, path: str) -> bytes:
        """Nothing if it is missing."""
        with _unless_missing(), self._fetch(path) as (tar, top):
            content = tar.extractfile(top) if top and not top.issym() else None
            return content.read() if content else b""
        return b""

    def copy_in(self, source: Path, destination: str, owner: Account) -> None:
        """Lay a file or folder over what is there. Folders on the way keep their owner."""
        path = PurePosixPath(destination)
        is_folder = source.is_dir() and not source.is_symlink()
        # An engine finds the right mount only for the folder that it is asked to unpack in.
        start = self._find_existing(path if is_folder else path.parent)
        with self._send(start, owner, folders_up_to=path if is_folder else path.parent) as tar:
            for each in _walk(source) if is_folder else (source,):
                name = (path / each.relative_to(source)).relative_to(start)
                member = _own(tar.gettarinfo(each, str(name)), owner)
                with each.open("rb") if member.isreg() else io.BytesIO() as content:
                    tar.addfile(member, content)

    def give_folder(self, destination: str, owner: Account) -> None:
        """Create a folder, or take over the one that is there."""
        path = PurePosixPath(destination)
        with self._send(self._find_existing(path.parent), owner, folders_up_to=path):
            pass

    def write(self, files: Mapping[str, bytes], owner: Account, mode: int) -> None:
        """Write small files outside the mounts, with no copy on the host's disk."""
        packed = io.BytesIO()
        with _pack(packed) as tar:
            for path, content in files.items():
                member = _own(_describe(path.lstrip("/"), tarfile.REGTYPE, mode), owner)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        with self._engine.open("PUT", self._route, {"path": "/"}, packed.getvalue()):
            pass

    def _find_existing(self, path: PurePosixPath) -> PurePosixPath:
        on_the_way = (path, *path.parents)
        return next(each for each in on_the_way if not each.name or self.exists(str(each)))

    @contextlib.contextmanager
    def _fetch(self, path: str) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo | None]]:
        """What the path leads to, and its first entry. That is a link only after too many."""
        for links in range(_MOST_LINKS + 1):
            with self._engine.open("GET", self._route, {"path": path}) as answer:  # noqa: SIM117
                with tarfile.open(fileobj=answer, mode="r|") as tar:
                    top = tar.next()
                    if not (top and top.issym()) or links == _MOST_LINKS:
                        yield tar, top
                        return
            path = _follow(path, top)

    @contextlib.contextmanager
    def _send(
        self, start: PurePosixPath, owner: Account, folders_up_to: PurePosixPath
    ) -> Iterator[tarfile.TarFile]:
        with tempfile.TemporaryFile(dir=self._scratch) as packed:
            with _pack(packed) as tar:
                folder = PurePosixPath()
                for part in folders_up_to.relative_to(start).parts:
                    folder /= part
                    tar.addfile(_own(_describe(str(folder), tarfile.DIRTYPE, 0o755), owner))
                yield tar
            headers = {"Content-Type": "application/x-tar", "Content-Length": str(packed.tell())}
            packed.seek(0)
            # Otherwise a repo's `bin` would replace the link that an image has for /bin.
            query = {"path": str(start), "noOverwriteDirNonDir": "true"}
            with self._engine.open("PUT", self._route, query, packed, headers):
                pass


@contextlib.contextmanager
def _pack(file: IO[bytes]) -> Iterator[tarfile.TarFile]:
    """With no padding: Podman stops reading at a tar's end, and may then fail on what is left."""
    with tarfile.open(fileobj=file, mode="w") as tar:
        yield tar
    file.seek(tar.offset)
    file.truncate()


@contextlib.contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        if error.status != 404:
            raise


def _follow(path: str, link: tarfile.TarInfo) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link.linkname))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def _describe(name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.mtime = kind, mode, time.time()
    return member


def _own(member: tarfile.TarInfo, owner: Account) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = owner.uid, owner.gid, "", ""
    member.mtime = int(member.mtime)  # A fraction would cost each entry an extended header.
    return member
