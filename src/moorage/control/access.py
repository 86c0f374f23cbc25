"""Who may do what.

A `User` here is whoever showed a token, as they were then. Each answer is by the present state, so
a command that asks inside its transaction can't be overtaken by a revocation.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moorage.control.bell import Bell
from moorage.control.errors import Forbidden, NotFound
from moorage.control.state import State
from moorage.model.account import Project, Role, User
from moorage.spec.errors import show

ACCESS = "access"
"""The bell's topic for a change to a user or a member."""

_HOLDERS = {Role.MANAGER: "managers and admins", Role.ADMIN: "admins"}


def is_admin(state: State, user: User) -> bool:
    current = state.user_with(user.token_hash)
    return current is not None and current.is_admin


def role_in(state: State, user: User, project_id: str) -> Role | None:
    """A global admin is an admin of every project."""
    if (current := state.user_with(user.token_hash)) is None:
        return None
    member = state.members[project_id].get(user.id)
    return Role.ADMIN if current.is_admin else member.role if member else None


def has_role(state: State, user: User, project_id: str, least: Role) -> bool:
    role = role_in(state, user, project_id)
    return role is not None and role.includes(least)


def require_login(state: State, user: User) -> None:
    if state.user_with(user.token_hash) is None:
        raise Forbidden("The token is no longer valid.")


def require_admin(state: State, user: User, deed: str) -> None:
    require_login(state, user)
    if not is_admin(state, user):
        raise Forbidden(f"Only global admins may {deed}.")


def require_member(state: State, user: User, project: Project) -> None:
    require_login(state, user)
    if state.projects[project.id].deleted_at or role_in(state, user, project.id) is None:
        raise no_project(project.name)


def require_role(state: State, user: User, project: Project, least: Role, deed: str) -> None:
    require_member(state, user, project)
    if not has_role(state, user, project.id, least):
        raise Forbidden(f'Only {_HOLDERS[least]} of project "{project.name}" may {deed}.')


def require_owner(
    state: State, user: User, project: Project, owner_id: str, or_else: Role, deed: str
) -> None:
    require_member(state, user, project)
    if user.id != owner_id and not has_role(state, user, project.id, or_else):
        owner = state.users[owner_id].name
        raise Forbidden(f'Only "{owner}" and the project\'s {_HOLDERS[or_else]} may {deed}.')


def no_project(name: str) -> NotFound:
    """To an outsider, a project does not exist."""
    return NotFound(f"There is no project {show(name)}.")


@contextmanager
def while_member(
    state: State, bell: Bell, user: User, project_id: str, end: Callable[[], None]
) -> Iterator[None]:
    """Call `end` if the token or the membership goes while the block runs."""

    def review() -> None:
        if role_in(state, user, project_id) is None:
            end()

    with bell.calling(review, ACCESS):
        review()
        yield
