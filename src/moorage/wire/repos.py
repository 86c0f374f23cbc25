"""How a run spec names its repo."""

import hashlib
import os


def repo_id_of(url_or_name: str) -> str:
    return hashlib.sha256(os.fsencode(url_or_name)).hexdigest()[:8]


def repo_name_of(url: str) -> str:
    return url.rstrip("/").replace(":", "/").rpartition("/")[2].removesuffix(".git")
