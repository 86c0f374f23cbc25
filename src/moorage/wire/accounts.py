"""Users, projects and members."""

from typing import Literal

from typing_extensions import TypedDict

GlobalRole = Literal["admin", "user"]


class UserPermissions(TypedDict):
    can_create_projects: bool


class User(TypedDict):
    id: str
    username: str
    created_at: str
    global_role: GlobalRole
    email: str | None
    active: bool
    permissions: UserPermissions
    has_token: bool
    """Ours: false once it is revoked."""


class Creds(TypedDict):
    token: str


class UserWithCreds(User):
    creds: Creds


class MyUser(UserWithCreds):
    ssh_public_key: str
    ssh_private_key: str


class CountedUsers(TypedDict):
    total_count: int
    users: list[User]


class MemberPermissions(TypedDict):
    can_manage_ssh_fleets: bool
    can_manage_secrets: bool


class Member(TypedDict):
    user: User
    project_role: str
    permissions: MemberPermissions


class Project(TypedDict):
    project_id: str
    project_name: str
    owner: User
    created_at: str
    backends: list[object]
    members: list[Member]
    is_public: bool


class CountedProjects(TypedDict):
    total_count: int
    projects: list[Project]
