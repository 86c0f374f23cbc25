"""Users, projects and members."""

from moorage.control.state import State
from moorage.model.account import Member, Project, Role, User
from moorage.wire import accounts as wire


def user_view(user: User) -> wire.User:
    return {
        "id": user.id,
        "username": user.name,
        "created_at": user.created_at.isoformat(),
        "global_role": "admin" if user.is_admin else "user",
        "email": user.email,
        "active": user.is_active and not user.deleted_at,
        "permissions": {"can_create_projects": user.is_admin},
        "has_token": user.token_hash is not None,
    }


def project_view(project: Project, state: State) -> wire.Project:
    members = (_member_view(each, state) for each in state.members[project.id].values())
    return {
        "project_id": project.id,
        "project_name": project.name,
        "owner": user_view(state.users[project.owner_id]),
        "created_at": project.created_at.isoformat(),
        "backends": [],
        "members": sorted(members, key=lambda member: member["user"]["username"]),
        "is_public": project.is_public,
    }


def _member_view(member: Member, state: State) -> wire.Member:
    user = state.users[member.user_id]
    return {
        "user": user_view(user),
        "project_role": member.role,
        "permissions": {
            "can_manage_ssh_fleets": user.is_admin or member.role.includes(Role.MANAGER),
            "can_manage_secrets": user.is_admin or member.role.includes(Role.ADMIN),
        },
    }
