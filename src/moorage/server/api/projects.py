"""Routes for projects, which a client reads when it is given a login."""

from typing import Any

from fastapi import APIRouter

from moorage.control.control import Control
from moorage.model.account import Project
from moorage.server.api.context import TheControl, TheUser, projects_of
from moorage.server.views.users import user_view

router = APIRouter(prefix="/api/projects")


@router.post("/list")
async def list_projects(control: TheControl, user: TheUser) -> list[dict[str, Any]]:
    return [_view(project, control) for project in projects_of(user, control)]


@router.post("/{project}/get")
async def get_project(project: str, control: TheControl, user: TheUser) -> dict[str, Any]:
    (found,) = projects_of(user, control, only=project)
    return _view(found, control)


def _view(project: Project, control: Control) -> dict[str, Any]:
    owner = user_view(control.state.users[project.owner_id])
    rights = {"can_manage_ssh_fleets": True, "can_manage_secrets": True}
    return {
        "project_id": project.id,
        "project_name": project.name,
        "owner": owner,
        "created_at": project.created_at,
        "backends": [],
        "members": [{"user": owner, "project_role": "admin", "permissions": rights}],
    }
