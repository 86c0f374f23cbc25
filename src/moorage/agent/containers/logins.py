"""Logins for registries. Docker's engine doesn't know those that `docker login` has saved."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Mapping

_HUB = "https://index.docker.io/v1/"
_HELPER_TIMEOUT_SECONDS = 10


def name_registry(image: str) -> str:
    """The name under which Docker files the logins for an image's registry."""
    first, slash, _ = image.partition("/")
    is_host = slash and ("." in first or ":" in first or first == "localhost")
    return first if is_host and first not in ("docker.io", "index.docker.io") else _HUB


def find_saved_login(registry: str) -> dict[str, str]:
    """In the fields of `X-Registry-Auth`. Empty if there is none, or it can't be read."""
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    unreadable = (OSError, ValueError, LookupError, TypeError, AttributeError)
    with contextlib.suppress(*unreadable, subprocess.SubprocessError):
        settings = json.loads(Path(folder, "config.json").read_bytes())
        helper = settings.get("credHelpers", {}).get(registry) or settings.get("credsStore")
        if helper:
            return _ask_helper(helper, registry)
        for address, entry in settings["auths"].items():
            if _name_host(address) == _name_host(registry):
                if entry.get("identitytoken"):
                    return {"identitytoken": entry["identitytoken"]}
                username, password = base64.b64decode(entry["auth"]).decode().split(":", 1)
                return {"username": username, "password": password}
    return {}


def hide_login(reason: str, login: Mapping[str, str]) -> str:
    """A registry may quote what it was sent."""
    pair = f"{login.get('username')}:{login.get('password')}"
    secrets = [base64.b64encode(pair.encode()).decode()]
    secrets += [" ".join(login.get(key, "").split()) for key in ("password", "identitytoken")]
    for secret in filter(None, secrets):
        reason = reason.replace(secret, "***")
    if login.get("username"):  # Only as a word: names such as "ci" are part of many others.
        reason = re.sub(rf"(?<!\w){re.escape(login['username'])}(?!\w)", "***", reason)
    return reason


def _ask_helper(helper: str, registry: str) -> dict[str, str]:
    answer = subprocess.check_output(
        [f"docker-credential-{helper}", "get"],
        input=registry.encode(),
        timeout=_HELPER_TIMEOUT_SECONDS,
    )
    login = json.loads(answer)
    if login["Username"] == "<token>":
        return {"identitytoken": login["Secret"]}
    return {"username": login["Username"], "password": login["Secret"]}


def _name_host(address: str) -> str:
    return address.rpartition("://")[2].partition("/")[0]
