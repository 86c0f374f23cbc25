"""Packs the agent into one file that any Python 3.8 or later can run."""

import hashlib
import importlib.resources
import importlib.util
import io
import marshal
import zipfile
from dataclasses import dataclass
from typing import Self

# Blind to the user's packages and PYTHON* variables, and in UTF-8 whatever the locale.
PYTHON_OPTIONS = ("-I", "-S", "-X", "utf8")

_PACKAGE = "moorage_agent"
_ENTRY_POINT = f"import sys\nfrom {_PACKAGE}.main import main\nmain(*sys.argv[1:])\n".encode()
_UNCHECKED_HASH_FLAGS = (1).to_bytes(4, "little")


@dataclass(frozen=True, slots=True)
class Bundle:
    """A zipapp whose arguments are the state folder and, optionally, the path of uv."""

    sources: tuple[tuple[str, bytes], ...]

    @classmethod
    def of_agent(cls) -> Self:
        modules = sorted(
            (f"{_PACKAGE}/{module.name}", module.read_bytes())
            for module in importlib.resources.files("moorage.agent").iterdir()
            if module.name.endswith(".py")
        )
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


def _compile(name: str, source: bytes) -> bytes:
    header = importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH_FLAGS
    code = compile(source, name, "exec", dont_inherit=True)
    return header + importlib.util.source_hash(source) + marshal.dumps(code)
