"""Files on the user's machine."""

import os
from pathlib import Path


def real_path(path: Path) -> Path:
    """Every failure is an `OSError`. For a loop of links, `Path.resolve` raises another kind."""
    return Path(os.path.realpath(path, strict=True))


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """A reader sees all of the old content or all of the new. A link to the file stays one."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
    draft.replace(path)
