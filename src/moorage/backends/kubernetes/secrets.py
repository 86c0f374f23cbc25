"""The secrets of an attempt, which keep its variables and logins out of its pod's manifest."""

import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass

from moorage.agent.containers.init import is_lost_in_a_shell
from moorage.agent.environment import mpi_hostfile
from moorage.agent.failures import UNPASSABLE
from moorage.backends.executor import Launch, RegistryLogin
from moorage.backends.kubernetes import names, scripts
from moorage.backends.kubernetes.layout import Unfit
from moorage.backends.kubernetes.names import Manifest

HOSTFILE_KEY = "hostfile"


@dataclass(frozen=True, slots=True)
class Carried:
    """The variables that reach the container through a secret."""

    values: Mapping[str, str]
    assignments: tuple[str, ...]
    """Those that smuggle a `NAME=value` past our shell."""
    words: tuple[str, ...]
    """Those that hold a gated command, which isn't final before its release."""

    @property
    def keys(self) -> dict[str, str]:
        """Fewer characters are allowed in a secret's key than in a variable's name."""
        return {name: f"v{number}" for number, name in enumerate(sorted(self.values))}


def carried_by(launch: Launch) -> Carried:
    texts = [*launch.command, *launch.env, *launch.env.values()]
    if any("\0" in text for text in texts) or any("=" in name for name in launch.env):
        raise Unfit(UNPASSABLE)
    is_wrapped = scripts.has_shell(launch.command)
    at_risk = sorted(name for name in launch.env if is_wrapped and is_lost_in_a_shell(name))
    kept = {f"moorage_kept_{n}": f"{name}={launch.env[name]}" for n, name in enumerate(at_risk)}
    words = {f"moorage_word_{n}": word for n, word in enumerate(launch.command) if launch.gated}
    plain = {name: value for name, value in launch.env.items() if name not in at_risk}
    return Carried(plain | kept | words, tuple(kept), tuple(words))


def secrets_for(launch: Launch, installation_id: str) -> list[Manifest]:
    """Those that must exist before the pod does."""
    assert launch.container is not None
    attempt_id, secrets = launch.attempt_id, []
    if launch.env or launch.peers or launch.gated:
        name = (names.draft_name if launch.gated else names.values_name)(attempt_id)
        secrets.append(secret(name, attempt_id, installation_id, values_of(launch)))
    if login := launch.container.registry_login:
        data = {".dockerconfigjson": _encode(_docker_config(launch.container.image, login))}
        secrets.append(
            secret(names.login_name(attempt_id), attempt_id, installation_id, data)
            | {"type": "kubernetes.io/dockerconfigjson"}
        )
    return secrets


def values_of(launch: Launch) -> dict[str, str]:
    carried = carried_by(launch)
    data = {key: _encode(carried.values[name]) for name, key in carried.keys.items()}
    return data | {HOSTFILE_KEY: _encode(hostfile_of(launch))}


def hostfile_of(launch: Launch) -> str:
    return mpi_hostfile((peer.address, peer.gpus) for peer in launch.peers)


def secret(name: str, attempt_id: str, installation_id: str, data: Mapping[str, str]) -> Manifest:
    labels = {names.INSTALLATION: installation_id, names.ATTEMPT: attempt_id}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": labels},
        "immutable": True,
        "data": dict(data),
    }


def _docker_config(image: str, login: RegistryLogin) -> str:
    first, slash, _ = image.partition("/")
    is_host = slash and ("." in first or ":" in first or first == "localhost")
    registry = first if is_host and first != "docker.io" else "https://index.docker.io/v1/"
    entry = {"username": login.username, "password": login.password}
    return json.dumps({"auths": {registry: entry}})


def _encode(text: str) -> str:
    try:
        return b64encode(text.encode()).decode()
    except UnicodeEncodeError:
        raise Unfit("commands, env: Kubernetes takes only text that is valid Unicode.") from None
