"""Routes for projects and their members."""

from typing import Annotated

from fastapi import APIRouter, Response
from fastapi import Body as OptionalBody
from pydantic import AfterValidator, Field

from moorage.control import access, projects
from moorage.control.state import State
from moorage.model.account import Project, Role, User
from moorage.model.run_spec import Envelope
from moorage.server.api.context import Body, Names, TheControl, TheUser, reply
from moorage.server.api.paging import Searched
from moorage.server.views.accounts import project_view
from moorage.wire import accounts as wire

router = APIRouter(prefix="/api/projects")


def _unsupported(repo: str) -> str:
    if repo:
        raise ValueError("Moorage has no templates")
    return repo


TemplatesRepo = Annotated[str, AfterValidator(_unsupported)] | None


class ListProjects(Searched):
    include_not_joined: bool = True
    """Public ones, too."""
    username: str | None = None
    """Only those that have this member."""

    def selects(self, project: Project, user: User, state: State) -> bool:
        members = (state.users[user_id].name for user_id in state.members[project.id])
        return (
            self.matches(project.name)
            and (self.include_not_joined or access.role_in(state, user, project.id) is not None)
            and (self.username is None or self.username in members)
        )


class CreateProject(Body):
    project_name: str
    is_public: bool = False
    templates_repo: TemplatesRepo = None


class UpdateProject(Body):
    is_public: bool | None = None
    templates_repo: TemplatesRepo = None


class DeleteProjects(Body):
    projects_names: Names


class MemberSetting(Envelope):
    username: str
    """Or an email address."""
    project_role: Role


class Members(Body):
    members: Annotated[list[MemberSetting], Field(max_length=1000)]

    @property
    def wanted(self) -> list[tuple[str, Role]]:
        return [(each.username, each.project_role) for each in self.members]


class RemoveMembers(Body):
    usernames: Names


@router.post("/list", response_model=list[wire.Project] | wire.CountedProjects)
async def list_projects(
    control: TheControl,
    user: TheUser,
    body: Annotated[ListProjects, OptionalBody(default_factory=ListProjects)],
) -> Response:
    state = control.state
    found = [each for each in projects.visible_to(state, user) if body.selects(each, user, state)]
    views = [project_view(each, state) for each in body.page_of(found)]
    counted = wire.CountedProjects(total_count=len(found), projects=views)
    return reply(counted if body.return_total_count else views)


@router.post("/create", response_model=wire.Project)
async def create_project(body: CreateProject, control: TheControl, user: TheUser) -> Response:
    write, name = control.writer.write, body.project_name
    created = await write(projects.create, user, name, is_public=body.is_public)
    return reply(project_view(created, control.state))


@router.post("/delete")
async def delete_projects(body: DeleteProjects, control: TheControl, user: TheUser) -> None:
    await control.writer.write(projects.delete, user, body.projects_names)


@router.post("/{project}/get", response_model=wire.Project)
async def get_project(project: str, control: TheControl, user: TheUser) -> Response:
    return reply(project_view(projects.find(control.state, user, project), control.state))


@router.post("/{project}/update", response_model=wire.Project)
async def update_project(
    project: str, body: UpdateProject, control: TheControl, user: TheUser
) -> Response:
    changed = await control.writer.write(projects.update, user, project, is_public=body.is_public)
    return reply(project_view(changed, control.state))


@router.post("/{project}/set_members", response_model=wire.Project)
async def set_members(project: str, body: Members, control: TheControl, user: TheUser) -> Response:
    changed = await control.writer.write(projects.set_members, user, project, body.wanted)
    return reply(project_view(changed, control.state))


@router.post("/{project}/add_members", response_model=wire.Project)
async def add_members(project: str, body: Members, control: TheControl, user: TheUser) -> Response:
    changed = await control.writer.write(projects.add_members, user, project, body.wanted)
    return reply(project_view(changed, control.state))


@router.post("/{project}/remove_members", response_model=wire.Project)
async def remove_members(
    project: str, body: RemoveMembers, control: TheControl, user: TheUser
) -> Response:
    changed = await control.writer.write(projects.remove_members, user, project, body.usernames)
    return reply(project_view(changed, control.state))
