"""What is done to users and their tokens."""

import re
from collections.abc import Iterable
from dataclasses import replace

from moorage.control import access
from moorage.control.errors import AlreadyExists, NotFound, Refused
from moorage.control.events import record
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import User, hash_token
from moorage.model.units import counted
from moorage.spec.errors import did_you_mean, show

ADMIN = "admin"
"""The user whom the server's own token stands for."""

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,59}")


def create(
    tx: Transaction,
    actor: User,
    name: str,
    token: str,
    *,
    is_admin: bool = False,
    email: str | None = None,
    is_active: bool = True,
) -> User:
    access.require_admin(tx.state, actor, "create users")
    if not _NAME.fullmatch(name):
        raise Refused(
            f"{show(name)} can't be a user's name: use up to 60 letters, digits, _ and -,"
            " with no - in front."
        )
    if tx.state.user_named(name):
        raise AlreadyExists(f'User "{name}" exists. For a new token: moorage user rotate {name}')
    now = tx.clock.now()
    user = User(tx.clock.new_id(), name, hash_token(token), is_admin, now, now, email, is_active)
    _check_email(tx.state, user)
    record(tx, tx.add(user), f"Created{' as a global admin' * is_admin}", actor.id)
    return user


def update(
    tx: Transaction,
    actor: User,
    name: str,
    *,
    is_admin: bool | None = None,
    email: str | None = None,
    is_active: bool | None = None,
) -> User:
    """None leaves a field as it is, and an empty `email` removes it."""
    access.require_admin(tx.state, actor, "change users")
    before = find(tx.state, actor, name)
    after = replace(
        before,
        is_admin=before.is_admin if is_admin is None else is_admin,
        email=before.email if email is None else email or None,
        is_active=before.is_active if is_active is None else is_active,
    )
    _check_email(tx.state, after)
    if after.is_admin != before.is_admin:
        words = "Made a global admin" if after.is_admin else "No longer a global admin"
        record(tx, after, words, actor.id)
    if after.is_active != before.is_active:
        record(tx, after, "Activated" if after.is_active else "Deactivated", actor.id)
    if after.email != before.email:
        record(tx, after, "Email changed", actor.id)
    return _save(tx, before, after)


def set_token(tx: Transaction, actor: User, name: str, token: str | None) -> User:
    """None revokes the present one, and issues no other."""
    access.require_login(tx.state, actor)
    if name != actor.name:
        access.require_admin(tx.state, actor, "rotate or revoke another user's token")
    user = find(tx.state, actor, name)
    record(tx, user, "Token rotated" if token else "Token revoked", actor.id)
    token_hash = hash_token(token) if token else None
    return _save(tx, user, replace(user, token_hash=token_hash, token_issued_at=tx.clock.now()))


def delete(tx: Transaction, actor: User, names: Iterable[str]) -> None:
    state = tx.state
    access.require_admin(state, actor, "delete users")
    for user in [find(state, actor, name) for name in dict.fromkeys(names)]:
        at_once = f"To shut them out now: moorage user revoke {user.name}"
        if user.name == ADMIN:
            raise Refused(f'User "{ADMIN}" is built in. {at_once}')
        if runs := [run for run in state.runs.values() if run.user_id == user.id]:
            first = f'"{runs[0].name}" in project "{state.projects[runs[0].project_id].name}"'
            raise Refused(
                f'User "{user.name}" has {counted(len(runs), "unfinished run")}, such as {first}.'
                f" Stop that first. {at_once}"
            )
        for member in [each[user.id] for each in state.members.values() if user.id in each]:
            tx.remove(member)
        for repo in [each for each in state.repos.values() if each.user_id == user.id]:
            tx.remove(repo)
        record(tx, user, "Deleted", actor.id)
        _save(tx, user, replace(user, token_hash=None, email=None, deleted_at=tx.clock.now()))


def visible_to(state: State, actor: User) -> list[User]:
    if not access.is_admin(state, actor):
        return [state.users[actor.id]]
    return [user for user in state.users.values() if not user.deleted_at]


def find(state: State, actor: User, name: str) -> User:
    known = {user.name: user for user in visible_to(state, actor)}
    if name not in known:
        raise NotFound(f"There is no user {show(name)}.{did_you_mean(name, known)}")
    return known[name]


def _save(tx: Transaction, before: User, after: User) -> User:
    tx.replace(before, after)
    if not any(user.is_admin and user.can_log_in for user in tx.state.users.values()):
        raise Refused(
            f'"{after.name}" is the last global admin who can log in. Make another first.'
        )
    return after


def _check_email(state: State, user: User) -> None:
    """Members may be named by it."""
    for other in state.users.values() if user.email else ():
        if other.email == user.email and other.id != user.id:
            raise AlreadyExists(f'User "{other.name}" has that email address.')
