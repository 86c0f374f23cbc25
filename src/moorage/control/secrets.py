"""A project's secrets, and filling them in."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from moorage.control import access
from moorage.control.errors import NotFound, Refused
from moorage.control.events import record
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Role
from moorage.model.secret import Secret
from moorage.spec.env import FromEnvironment
from moorage.spec.errors import FieldPath, Problem, did_you_mean, show
from moorage.spec.interpolation import interpolate, mentions
from moorage.store.vault import Vault

MAX_VALUE_BYTES = 64 * 1024

# Blanking out a shorter value wherever it occurs would garble a message, and give the value away.
_SHORTEST_HIDDEN = 4
_NAME = re.compile(r"[A-Za-z0-9_-]{1,200}")


def save(tx: Transaction, caller: Caller, name: str, value: str, vault: Vault) -> Secret:
    _require_admin(tx.state, caller, "set secrets")
    if not _NAME.fullmatch(name):
        raise Refused(f"{show(name)} can't be a name: use up to 200 letters, digits, _ and -.")
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise Refused(f"A secret may be at most {MAX_VALUE_BYTES // 1024}KB.")
    if known := tx.state.secrets[caller.project.id].get(name):
        secret = tx.replace(known, replace(known, sealed_value=vault.seal(value)))
    else:
        secret = tx.add(Secret(tx.clock.new_id(), caller.project.id, name, vault.seal(value)))
    record(tx, secret, "Updated" if known else "Created", caller.user.id)
    return secret


def read(tx: Transaction, caller: Caller, name: str) -> Secret:
    _require_admin(tx.state, caller, "read secrets' values")
    secret = find(tx.state, caller, name)
    record(tx, secret, "Read", caller.user.id)
    return secret


def delete(tx: Transaction, caller: Caller, names: list[str]) -> None:
    _require_admin(tx.state, caller, "delete secrets")
    for name in dict.fromkeys(names):
        secret = find(tx.state, caller, name)
        for fleet in tx.state.fleets_of(caller.project.id):
            if any(
                mentions(str(text), f"secrets.{name}") for text in fleet.configuration.env.values()
            ):
                raise Refused(
                    f'The `env` of fleet "{fleet.name}" uses "{name}". Change that first.'
                )
        record(tx, secret, "Deleted", caller.user.id)
        tx.remove(secret)


def _require_admin(state: State, caller: Caller, deed: str) -> None:
    access.require_role(state, caller.user, caller.project, Role.ADMIN, deed)


def find(state: State, caller: Caller, name: str) -> Secret:
    secrets = state.secrets[caller.project.id]
    if name not in secrets:
        raise NotFound(f"There is no secret {show(name)}.{did_you_mean(name, secrets)}")
    return secrets[name]


def text_problems(
    texts: Iterable[tuple[FieldPath, str | FromEnvironment]], state: State, project_id: str
) -> Iterator[Problem]:
    """What would keep each text from being filled in."""
    names = {"secrets": dict.fromkeys(state.secrets[project_id], "")}
    for path, text in texts:
        if isinstance(text, FromEnvironment):
            yield Problem(path, "has no value; the client must fill it in")
            continue
        try:
            interpolate(text, names)
        except ValueError as error:
            yield Problem(path, str(error))


class Opened(Mapping[str, str]):
    """A project's secrets for one job. It decrypts those that are used, and can then hide them."""

    def __init__(self, state: State, project_id: str, vault: Vault) -> None:
        self._sealed = state.secrets[project_id]
        self._vault = vault
        self._used: set[str] = set()

    def fill(self, text: object) -> str:
        """Raises `ValueError` if it names a secret that is gone."""
        return interpolate(str(text), {"secrets": self})

    def hide(self, message: str) -> str:
        for value in sorted(self._used, key=len, reverse=True):
            if len(value) >= _SHORTEST_HIDDEN:
                message = message.replace(value, "***")
        return message

    def __getitem__(self, name: str) -> str:
        value = self._vault.open(self._sealed[name].sealed_value)
        self._used.add(value)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._sealed)

    def __len__(self) -> int:
        return len(self._sealed)
