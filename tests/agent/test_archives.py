import gzip
import io
import os
import tarfile

import pytest

from moorage.agent.archives import unpack
from tests.backends.launches import entry, pack


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, target=target)


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, target=target)


def contents(root):
    """Every file's bytes, and every link's target."""
    paths = (root / folder / name for folder, a, b in os.walk(root) for name in a + b)
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


EXISTING = {"home/thesis": b"mine", "home/way-out": "../scratch", "scratch/old": b"old"}
OUTSIDE = "leads outside its destination"
DIFFERS = "already exists on this host and differs. Remove it, or choose another path"

# The destination, the tar, the files that it adds or changes, and why it is refused.
CASES = {
    "a file takes the destination's name": (
        "home/b",
        pack(entry("a", b"A")),
        {"home/b": b"A"},
        None,
    ),
    "a folder merges with the user's": ("home", pack(entry("x/a", b"A")), {"home/a": b"A"}, None),
    "a hard link becomes a copy": (
        "new",
        pack(entry("x/a", b"A"), hard_link("x/b", "x/a")),
        {"new/a": b"A", "new/b": b"A"},
        None,
    ),
    "a link may point outside": (
        "new",
        pack(symlink("x/data", "/mnt/data"), symlink("x/up", "../home")),
        {"new/data": "/mnt/data", "new/up": "../home"},
        None,
    ),
    "the destination may be a link": (
        "home/way-out",
        pack(entry("x/a", b"A")),
        {"scratch/a": b"A"},
        None,
    ),
    "a scratch file is replaced": (
        "scratch/old",
        pack(entry("a", b"A")),
        {"scratch/old": b"A"},
        None,
    ),
    "an equal file of the user's is accepted": ("home/thesis", pack(entry("a", b"mine")), {}, None),
    "a file of the user's is kept": (
        "home",
        pack(entry("x/thesis", b"A")),
        {},
        f"home/thesis {DIFFERS}",
    ),
    "a file of the user's is kept from a link in scratch": (
        "scratch",
        pack(symlink("x/l", "../home/thesis"), entry("x/l", b"A")),
        {"scratch/l": b"A"},
        None,
    ),
    "a folder is kept": (
        "home",
        pack(entry("a")),
        {},
        "home is a folder, so a file can't be put in its place",
    ),
    "dots": ("new", pack(entry("x/a"), entry("x/../b")), {}, f'"x/../b" {OUTSIDE}'),
    "an absolute name": ("new", pack(entry("/x/a")), {}, f'"/x/a" {OUTSIDE}'),
    "through its own link": (
        "new",
        pack(symlink("x/up", "../home"), entry("x/up/a")),
        {"new/up": "../home"},
        f'"x/up/a" {OUTSIDE}',
    ),
    "through a link at its top": (
        "new",
        pack(symlink("x", "home"), entry("x/a")),
        {"new": "home"},
        f'"x/a" {OUTSIDE}',
    ),
    "through the user's link": ("home", pack(entry("x/way-out/a")), {}, f'"x/way-out/a" {OUTSIDE}'),
    "a hard link to a file of the host": (
        "new",
        pack(hard_link("x/a", "../home/thesis")),
        {},
        "the upload for new is not a whole tar archive",
    ),
    "copies without end": (
        "new",
        pack(entry("x/a", bytes(2**20)), *(hard_link(f"x/{n}", "x/a") for n in range(100))),
        {},
        "an archive may unpack to at most 100MB",
    ),
    "a compressed one, which may hold any amount": (
        "new",
        gzip.compress(pack(entry("a", b"A"))),
        {},
        "the upload for new is not a whole tar archive",
    ),
    "a hard link to a circle of links": (
        "new",
        pack(symlink("x/a", "a"), hard_link("x/b", "x/a")),
        {},
        "the upload for new is not a whole tar archive",
    ),
    "a device": (
        "new",
        pack(entry("x", kind=tarfile.CHRTYPE)),
        {},
        '"x" is not a file, a folder or a link',
    ),
    "two top entries": (
        "new",
        pack(entry("a"), entry("b")),
        {},
        "an archive must hold one file or folder, not 2",
    ),
    "cut short": (
        "new",
        pack(entry("a", bytes(5000)))[:2000],
        {},
        "the upload for new is not a whole tar archive",
    ),
}


@pytest.mark.parametrize(("path", "tar", "changes", "reason"), CASES.values(), ids=list(CASES))
def test_unpack(tmp_path, path, tar, changes, reason):
    for name, content in EXISTING.items():
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        if isinstance(content, str):
            file.symlink_to(content)
        else:
            file.write_bytes(content)
    refusal = None
    try:
        unpack(io.BytesIO(tar), tmp_path / path, loose=False, scratch=tmp_path / "scratch")
    except ValueError as error:
        refusal = str(error).replace(f"{tmp_path}/", "")
    assert (contents(tmp_path), refusal) == (EXISTING | changes, reason)
