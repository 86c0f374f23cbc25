"""Packs the agent into one file that any Python 3.8 or later can run."""

import hashlib
import importlib.resources
import importlib.util
import io
import marshal
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources.abc import Traversable
from typing import Self

# Blind to the user's packages and PYTHON* variables, and in UTF-8 whatever the locale.
PYTHON_OPTIONS = ("-I", "-S", "-X", "utf8")

_PACKAGE = "moorage_agent"
_ENTRY_POINT = f"import sys\nfrom {_PACKAGE}.main import main\nmain(*sys.argv[1:])\n".encode()
_UNCHECKED_HASH_FLAGS = (1).to_bytes(4, "little")


@dataclass(frozen=True, slots=True)
class Bundle:
    """A zipapp whose arguments are the state folder, then `--per-machine` or `--uv=PATH`."""

    sources: tuple[tuple[str, bytes], ...]

    @classmethod
    def of_agent(cls) -> Self:
        modules = sorted(_read_modules(importlib.resources.files("moorage.agent"), _PACKAGE))
        return cls((("__main__.py", _ENTRY_POINT), *modules))

    @property
    def file_name(self) -> str:
        digest = hashlib.sha256(repr((importlib.util.MAGIC_NUMBER, self.sources)).encode())
        return f"agent-{digest.hexdigest()[:16]}.pyz"

    def build(self) -> bytes:
        """Python can't cache inside a zip, so ours adds bytecode, which other versions skip."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, source in self.sources:
                archive.writestr(zipfile.ZipInfo(name), source)
                archive.writestr(zipfile.ZipInfo(f"{name}c"), _compile(name, source))
        return packed.getvalue()


def _read_modules(package: Traversable, name: str) -> Iterator[tuple[str, bytes]]:
    for entry in package.iterdir():
        if entry.name.endswith(".py"):
            yield f"{name}/{entry.name}", entry.read_bytes()
        elif entry.joinpath("__init__.py").is_file():
            yield from _read_modules(entry, f"{name}/{entry.name}")


@cache
def _compile(name: str, source: bytes) -> bytes:
    header = importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH_FLAGS
    code = compile(source, name, "exec", dont_inherit=True)
    return header + importlib.util.source_hash(source) + marshal.dumps(code)
