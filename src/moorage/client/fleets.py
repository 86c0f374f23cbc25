"""From a fleet's configuration on this machine to a spec that a server can use."""

import os
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from moorage.client.problems import refusal, resolve_env
from moorage.spec.errors import FieldPath, Problems
from moorage.spec.fleet import Fleet
from moorage.wire.fleets import FleetSpec

_LARGEST_KEY_BYTES = 64 * 1024


def prepare_fleet(configuration: Fleet, *, folder: Path) -> FleetSpec:
    """Read the keys, whose relative paths start at `folder`. Raises `Refused` if some can't be."""
    problems = Problems()
    data = configuration.model_dump(mode="json")
    data["env"] = resolve_env(configuration.env, problems)
    read_key = cache(_read_key)
    for path, login in _logins(data["ssh_config"], ("ssh_config",)):
        if login["identity_file"] and not login["ssh_key"]:
            with problems.blaming(*path, "identity_file"):
                login["ssh_key"] = read_key(folder / os.path.expanduser(login["identity_file"]))
    if problems:
        raise refusal(problems)
    return {"configuration": data}


def _logins(login: Any, path: FieldPath) -> Iterator[tuple[FieldPath, dict[str, Any]]]:
    if isinstance(login, dict):
        yield path, login
        yield from _logins(login.get("proxy_jump"), (*path, "proxy_jump"))
        for index, host in enumerate(login.get("hosts", ())):
            yield from _logins(host, (*path, "hosts", index))


def _read_key(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        data = file.read(_LARGEST_KEY_BYTES).replace(b"\r\n", b"\n")
    try:
        public = _public_key(data)
    except TypeError:
        raise ValueError(
            f"{path} has a passphrase, which a server can't type. Use a key without one"
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        advice = "; leave out .pub" if path.suffix == ".pub" else ""
        raise ValueError(f"{path} is not a private SSH key{advice}") from None
    return {"public": public, "private": data.decode("utf-8-sig")}


def _public_key(private: bytes) -> str:
    is_openssh = b"BEGIN OPENSSH PRIVATE KEY" in private
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    with warnings.catch_warnings(action="ignore"):  # DSA keys are on their way out.
        key = load(private, None).public_key()
        return key.public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        ).decode()
