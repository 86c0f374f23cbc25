"""Unpacks the user's files onto a file system that also holds the rest of their work."""

from __future__ import annotations

import filecmp
import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

MAX_UNPACKED_BYTES = 100 * 1024**2


def unpack(source: IO[bytes], destination: Path, *, loose: bool, scratch: Path) -> None:
    """Make the tar's one top entry appear at `destination`, or, if loose, all of them inside it.

    Nothing is written outside `destination`, and only under `scratch` is anything replaced.
    Raises `ValueError` with the reason otherwise. A link may point anywhere, as to a data set.
    """
    # Resolved before anything is written, so that no link in the tar can move them.
    destination, scratch = Path(os.path.realpath(destination)), Path(os.path.realpath(scratch))
    try:
        # No client compresses, and a small upload could expand without bound.
        with tarfile.open(fileobj=source, mode="r:") as tar:
            for member, parts in _list_entries(tar, loose):
                _unpack_entry(tar, member, destination, parts, scratch)
    except (tarfile.TarError, EOFError, KeyError, RecursionError, OverflowError):
        raise ValueError(f"the upload for {destination} is not a whole tar archive") from None


def _list_entries(
    tar: tarfile.TarFile, loose: bool
) -> list[tuple[tarfile.TarInfo, tuple[str, ...]]]:
    """Each entry with its path below the destination, all checked before any is written."""
    entries = []
    top_names: set[tuple[str, ...]] = set()
    size_bytes = 0
    for member in tar.getmembers():
        name = PurePosixPath(member.name)
        parts = name.parts if loose else name.parts[1:]
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f'"{member.name}" leads outside its destination')
        if not (member.isdir() or member.isfile() or member.issym() or member.islnk()):
            raise ValueError(f'"{member.name}" is not a file, a folder or a link')
        top_names.add(name.parts[:1])
        entries.append((member, parts))
        size_bytes += _size_of(tar, member)
    if size_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(f"an archive may unpack to at most {MAX_UNPACKED_BYTES // 1024**2}MB")
    if not loose and len(top_names) != 1:
        raise ValueError(f"an archive must hold one file or folder, not {len(top_names)}")
    return entries


def _size_of(tar: tarfile.TarFile, member: tarfile.TarInfo) -> int:
    """A hard link or a sparse file takes more room than it does in the tar."""
    content = None if member.issym() else tar.extractfile(member)
    return content.seek(0, os.SEEK_END) if content else 0


def _unpack_entry(
    tar: tarfile.TarFile,
    member: tarfile.TarInfo,
    destination: Path,
    parts: tuple[str, ...],
    scratch: Path,
) -> None:
    path = destination.joinpath(*parts)
    folder = path if member.isdir() else path.parent
    # A link on the way may have come in this tar, or have been on the host already.
    if parts and not is_within(folder, destination):
        raise ValueError(f'"{member.name}" leads outside its destination')
    folder.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        return
    if path.is_dir() and not path.is_symlink():
        raise ValueError(f"{path} is a folder, so a file can't be put in its place")

    # Jobs that share a destination never see each other's half-written files.
    draft = folder / f".moorage-{os.urandom(8).hex()}"
    try:
        _write(tar, member, draft)
        if not os.path.lexists(path) or is_within(folder, scratch):
            draft.replace(path)
        elif not _is_same(draft, path):
            raise ValueError(
                f"{path} already exists on this host and differs. Remove it, or choose another path"
            )
    finally:
        draft.unlink(missing_ok=True)


def _write(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if member.issym():
        path.symlink_to(member.linkname)
        return
    content = tar.extractfile(member)  # A hard link becomes a copy, from within the archive.
    if content is None:
        raise ValueError(f'"{member.name}" is a link to something that is not a file')
    path.touch(mode=member.mode & 0o777 | 0o600)
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file)


def _is_same(draft: Path, existing: Path) -> bool:
    if draft.is_symlink():
        return existing.is_symlink() and os.readlink(draft) == os.readlink(existing)
    return existing.is_file() and filecmp.cmp(draft, existing, shallow=False)


def is_within(path: Path, real_folder: Path) -> bool:
    real_path = Path(os.path.realpath(path))
    return real_folder in (real_path, *real_path.parents)
