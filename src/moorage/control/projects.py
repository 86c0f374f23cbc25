"""What is done to projects and their members."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from moorage.control import access, outbox
from moorage.control.errors import AlreadyExists, NotFound, Refused
from moorage.control.events import record, record_membership
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Member, Project, Role, User
from moorage.model.change import Row
from moorage.model.units import counted
from moorage.spec.errors import show

MAIN = "main"

# Lower case, because it is part of its services' host names.
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


def create(tx: Transaction, actor: User, name: str, *, is_public: bool = False) -> Project:
    access.require_admin(tx.state, actor, "create projects")
    if not NAME.fullmatch(name):
        raise Refused(
            f"{show(name)} can't be a project's name: use up to 50 lower-case letters, digits,"
            " _ and -, and begin with a letter or a digit."
        )
    if tx.state.project_named(name):
        raise AlreadyExists(f'Project "{name}" exists.')
    project = found(tx, name, actor, is_public=is_public)
    record(tx, project, f"Created{' as public' * is_public}", actor.id)
    return project


def found(tx: Transaction, name: str, owner: User, *, is_public: bool = False) -> Project:
    project = tx.add(Project(tx.clock.new_id(), name, owner.id, tx.clock.now(), is_public))
    tx.add(Member(project.id, owner.id, Role.ADMIN))
    return project


def create_missing(tx: Transaction, names: Iterable[str]) -> None:
    """Those that the server's settings list. They go to the owner of the built-in one."""
    main = tx.state.project_named(MAIN)
    assert main is not None
    for name in names:
        if tx.state.project_named(name) is None:
            record(tx, found(tx, name, tx.state.users[main.owner_id]), "Created by the settings")


def update(tx: Transaction, actor: User, name: str, *, is_public: bool | None) -> Project:
    project = find(tx.state, actor, name)
    access.require_role(tx.state, actor, project, Role.ADMIN, "change it")
    if is_public is None or is_public == project.is_public:
        return project
    record(tx, project, "Made public" if is_public else "Made private", actor.id)
    return tx.replace(project, replace(project, is_public=is_public))


def delete(tx: Transaction, actor: User, names: Iterable[str]) -> None:
    """Its secrets, webhook and Git credentials go with it. Its runs and events stay."""
    state = tx.state
    for name in dict.fromkeys(names):
        project = find(state, actor, name)
        access.require_role(state, actor, project, Role.ADMIN, "delete it")
        if name == MAIN:
            raise Refused(f'Project "{MAIN}" is built in.')
        _check_empty(state, project)
        repos = [repo for repo in state.repos.values() if repo.project_id == project.id]
        secrets, members = state.secrets[project.id], state.members[project.id]
        rows: list[Row] = [*repos, *secrets.values(), *members.values()]
        for row in rows:
            tx.remove(row)
        outbox.discard(tx, project.id)
        record(tx, project, "Deleted", actor.id)
        tx.replace(project, replace(project, deleted_at=tx.clock.now()))


def add_members(
    tx: Transaction, actor: User, name: str, wanted: Sequence[tuple[str, Role]]
) -> Project:
    """Or change their roles. Anyone may join a public project as a user."""
    project = find(tx.state, actor, name)
    joins = project.is_public and list(wanted) == [(actor.name, Role.USER)]
    if not joins:
        _require_manager(tx.state, actor, project)
    return _change(tx, actor, project, _by_id(tx.state, wanted))


def set_members(
    tx: Transaction, actor: User, name: str, wanted: Sequence[tuple[str, Role]]
) -> Project:
    project = find(tx.state, actor, name)
    _require_manager(tx.state, actor, project)
    everyone: dict[str, Role | None] = dict.fromkeys(tx.state.members[project.id])
    return _change(tx, actor, project, {**everyone, **_by_id(tx.state, wanted)})


def remove_members(tx: Transaction, actor: User, name: str, names: Sequence[str]) -> Project:
    """Anyone may leave. Their runs go on."""
    project = find(tx.state, actor, name)
    if list(names) != [actor.name]:
        _require_manager(tx.state, actor, project)
    leaving = [_user_called(tx.state, each) for each in names]
    for user in leaving:
        if user.id not in tx.state.members[project.id]:
            raise NotFound(f'"{user.name}" is not a member of project "{project.name}".')
    return _change(tx, actor, project, dict.fromkeys(user.id for user in leaving))


def visible_to(state: State, actor: User) -> list[Project]:
    """A public project shows its name and members to everyone, and nothing else."""
    return [
        project
        for project in state.projects.values()
        if not project.deleted_at
        and (project.is_public or access.role_in(state, actor, project.id))
    ]


def find(state: State, actor: User, name: str) -> Project:
    access.require_login(state, actor)
    for project in visible_to(state, actor):
        if project.name == name:
            return project
    raise access.no_project(name)


def _require_manager(state: State, actor: User, project: Project) -> None:
    access.require_role(state, actor, project, Role.MANAGER, "change its members")


def _change(
    tx: Transaction, actor: User, project: Project, roles: Mapping[str, Role | None]
) -> Project:
    state, members = tx.state, tx.state.members[project.id]
    held = {user_id: member.role for user_id, member in members.items()}
    changes = {user_id: role for user_id, role in roles.items() if role is not held.get(user_id)}
    if any(Role.ADMIN in (role, held.get(user_id)) for user_id, role in changes.items()):
        access.require_role(state, actor, project, Role.ADMIN, "add or remove its admins")
        if Role.ADMIN not in {**held, **changes}.values() and not access.is_admin(state, actor):
            raise Refused(f'Project "{project.name}" would have no admin. Make another first.')
    for user_id, role in changes.items():
        where = f'project "{project.name}"'
        if role is None:
            tx.remove(members[user_id])
            words = f"Removed from {where}"
        elif user_id in members:
            tx.replace(members[user_id], Member(project.id, user_id, role))
            words = f"Role in {where} changed from {held[user_id]} to {role}"
        else:
            tx.add(Member(project.id, user_id, role))
            words = f"Added to {where} as {role}"
        record_membership(tx, project, state.users[user_id], words, actor.id)
    return project


def _by_id(state: State, wanted: Sequence[tuple[str, Role]]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for name, role in wanted:
        if (user := _user_called(state, name)).id in roles:
            raise Refused(f'User "{user.name}" is listed twice.')
        roles[user.id] = role
    return roles


def _user_called(state: State, name: str) -> User:
    """By name or email address. It suggests no other, since the caller may not list users."""
    for user in state.users.values():
        if not user.deleted_at and name in (user.name, user.email):
            return user
    raise NotFound(f"There is no user {show(name)}.")


def _check_empty(state: State, project: Project) -> None:
    counts = {
        "unfinished run": sum(run.project_id == project.id for run in state.runs.values()),
        "fleet": len(state.fleets_of(project.id)),
        "volume": len(state.volumes[project.id]),
    }
    if left := [counted(count, kind) for kind, count in counts.items() if count]:
        raise Refused(
            f'Project "{project.name}" still has {" and ".join(left)}. Stop or delete those first.'
        )
