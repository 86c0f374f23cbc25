"""Users."""

from typing import Any

from moorage.model.account import User


def user_view(user: User) -> dict[str, Any]:
    return {
        "id": user.id,
        "username": user.name,
        "created_at": user.created_at,
        "global_role": "admin" if user.is_admin else "user",
        "email": None,
        "active": True,
        "permissions": {"can_create_projects": user.is_admin},
    }
