"""Packing an entry of `files`."""

import io
import os
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from moorage.client.files import real_path
from moorage.wire.uploads import MAX_UPLOAD_BYTES

_IGNORE_FILES = (".gitignore", ".dstackignore")

Rules = tuple[Path, GitIgnoreSpec]
"""Patterns, and the folder that they are relative to."""


def pack(path: Path) -> bytes:
    """A tar with `path` as its one top entry. Equal contents give equal bytes.

    Raises `ValueError` or `OSError` with the reason if it can't be sent.
    """
    top = real_path(path)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for entry in _walk(top, _inherited_rules(top)):
            member = _member(entry, top)
            if buffer.tell() + member.size > MAX_UPLOAD_BYTES - tarfile.RECORDSIZE:
                raise ValueError(_too_large(entry, top))
            tar.addfile(member, io.BytesIO(entry.read_bytes()) if member.isfile() else None)
    return buffer.getvalue()


def _member(entry: Path, top: Path) -> tarfile.TarInfo:
    member = tarfile.TarInfo(str(Path(top.name or "root", entry.relative_to(top))))
    status = entry.lstat()
    member.mode = status.st_mode & 0o777
    if entry.is_symlink():
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry)
    elif entry.is_dir():
        member.type = tarfile.DIRTYPE
    elif entry.is_file():
        member.size = status.st_size
    else:
        raise ValueError(f"{entry} is not a file, a folder or a link")
    return member


def _too_large(entry: Path, top: Path) -> str:
    message = f"{top} is over the limit of {MAX_UPLOAD_BYTES // 1024**2}MB"
    if entry == top:
        return message
    return f"{message} by the time of {entry.relative_to(top)}. Leave files out in .dstackignore"


def _walk(path: Path, rules: Sequence[Rules]) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        rules = [*rules, *_rules_in(path)]
        for child in sorted(path.iterdir()):
            if child.name != ".git" and not _is_ignored(child, rules):
                yield from _walk(child, rules)


def _inherited_rules(top: Path) -> list[Rules]:
    """Those of the checkout around it, but for any that would leave out the very entry."""
    root = next((folder for folder in (top, *top.parents) if (folder / ".git").exists()), top)
    folders = [folder for folder in reversed(top.parents) if folder.is_relative_to(root)]
    inherited = (rules for folder in folders for rules in _rules_in(folder))
    return [rules for rules in inherited if not _is_ignored(top, [rules])]


def _rules_in(folder: Path) -> Iterator[Rules]:
    for file in (folder / name for name in _IGNORE_FILES):
        if file.is_file():
            lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
            yield folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Git passes over a line that makes no sense."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _is_ignored(path: Path, rules: Sequence[Rules]) -> bool:
    slash = "/" if path.is_dir() and not path.is_symlink() else ""
    for folder, patterns in reversed(rules):
        verdict = patterns.check_file(f"{path.relative_to(folder)}{slash}").include
        if verdict is not None:
            return verdict
    return False
