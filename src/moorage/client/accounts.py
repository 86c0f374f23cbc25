"""The REST routes for users, projects and members."""

from typing import Any, Self, cast

from moorage.client.api import in_path
from moorage.client.connection import Connection
from moorage.client.settings import choose_project, read_projects
from moorage.wire.accounts import Project, User, UserWithCreds
from moorage.wire.home import Home


class Accounts:
    def __init__(self, connection: Connection, project: str) -> None:
        self.project = project
        self.connection = connection

    @classmethod
    def from_settings(cls, project: str | None = None) -> Self:
        """A project that has no login here is taken to be on the default one's server."""
        home = Home()
        name, login = choose_project(home, project if project in read_projects(home)[0] else None)
        return cls(Connection(home, login), project or name)

    def list_users(self) -> list[User]:
        return self._all("/api/users/list", id_field="id")

    def get_my_user(self) -> UserWithCreds:
        return cast(UserWithCreds, self._of_users("get_my_user"))

    def get_user(self, name: str) -> User:
        return cast(User, self._of_users("get_user", username=name))

    def create_user(self, name: str, **fields: object) -> UserWithCreds:
        return cast(UserWithCreds, self._of_users("create", username=name, **fields))

    def update_user(self, name: str, **fields: object) -> User:
        return cast(User, self._of_users("update", username=name, **fields))

    def rotate_token(self, name: str) -> UserWithCreds:
        return cast(UserWithCreds, self._of_users("refresh_token", username=name))

    def revoke_token(self, name: str) -> None:
        self._of_users("revoke_token", username=name)

    def delete_user(self, name: str) -> None:
        self._of_users("delete", users=[name])

    def list_projects(self, **filters: object) -> list[Project]:
        return self._all("/api/projects/list", id_field="project_id", **filters)

    def create_project(self, *, is_public: bool = False) -> Project:
        body = {"project_name": self.project, "is_public": is_public}
        return cast(Project, self.connection.post("/api/projects/create", body))

    def delete_project(self) -> None:
        self.connection.post("/api/projects/delete", {"projects_names": [self.project]})

    def get_project(self) -> Project:
        return self._of_project("get")

    def update_project(self, *, is_public: bool) -> Project:
        return self._of_project("update", is_public=is_public)

    def add_members(self, *names: str, role: str) -> Project:
        members = [{"username": name, "project_role": role} for name in names]
        return self._of_project("add_members", members=members)

    def remove_members(self, *names: str) -> Project:
        return self._of_project("remove_members", usernames=names)

    def _of_users(self, route: str, **body: object) -> Any:
        return self.connection.post(f"/api/users/{route}", body)

    def _of_project(self, route: str, **body: object) -> Project:
        path = f"/api/projects/{in_path(self.project)}/{route}"
        return cast(Project, self.connection.post(path, body))

    def _all(self, path: str, *, id_field: str, **filters: object) -> list[Any]:
        cursor = {"prev_created_at": "created_at", "prev_id": id_field}
        return list(self.connection.pages(path, {**filters, "ascending": True}, cursor))
