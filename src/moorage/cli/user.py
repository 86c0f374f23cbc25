"""`moorage user`."""

import shlex
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import click

from moorage.cli import options, text
from moorage.cli.member import role_option
from moorage.client.accounts import Accounts
from moorage.client.api import Api
from moorage.client.settings import replace_token
from moorage.wire.accounts import User, UserWithCreds
from moorage.wire.home import Home

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


@click.group(invoke_without_command=True)
@options.as_json
@options.project
def user(**flags: Any) -> None:
    """Manage the server's users and their tokens."""
    options.default_to(list_users, flags)


@user.command("list")
@options.as_json
@options.project
def list_users(as_json: bool, project: str | None) -> None:
    """List them. Only a global admin sees others."""
    accounts = Accounts.from_settings(project)
    users = accounts.list_users()
    if as_json:
        click.echo(text.as_json({"users": users}))
        return
    memberships: dict[str, list[str]] = {each["id"]: [] for each in users}
    for found in accounts.list_projects():
        for each in found["members"]:
            membership = f"{found['project_name']} ({each['project_role']})"
            memberships.get(each["user"]["id"], []).append(membership)
    rows = (
        [
            each["username"],
            each["global_role"],
            text.Status(_status(each)),
            ", ".join(memberships[each["id"]]) or "-",
            each["email"] or "-",
        ]
        for each in users
    )
    click.echo(text.table(["USER", "ROLE", "STATUS", "PROJECTS", "EMAIL"], rows))


@user.command()
@click.argument("name")
@role_option
@click.option("--admin", is_flag=True, help="Make them a global admin, who may do everything.")
@click.option("--email", help="Members may be named by it.")
@click.option("--no-project", is_flag=True, help="Add them to no project.")
@options.as_json
@options.project
def create(
    name: str,
    role: str,
    admin: bool,
    email: str | None,
    no_project: bool,
    as_json: bool,
    project: str | None,
) -> None:
    """Create a user, add them to the project, and print how they log in."""
    accounts = Accounts.from_settings(project)
    if not no_project:
        accounts.get_project()
    created = accounts.create_user(name, global_role="admin" if admin else "user", email=email)
    if not no_project:
        accounts.add_members(name, role=role)
    if as_json:
        click.echo(text.as_json(created))
        return
    place = "in no project" if no_project else f'as {role} in project "{accounts.project}"'
    click.echo(f'Created {"global admin" if admin else "user"} "{name}", {place}.')
    _print_login(created, accounts.connection.url, [] if no_project else [accounts.project])
    if not (no_project or admin):
        fleets = Api(accounts.connection, accounts.project).list_fleets()
        if all(fleet["name"] == "local" for fleet in fleets):
            only = ' ("local" is for global admins)' * bool(fleets)
            click.echo(f"The project has no fleet that they may use{only}. Apply one.", err=True)


@user.command()
@click.argument("name")
@click.option("--admin/--no-admin", default=None, help="Make them a global admin, or not.")
@click.option("--active/--inactive", default=None, help="An inactive user's token is refused.")
@click.option("--email", help="An empty one removes it.")
@options.project
def update(
    name: str, admin: bool | None, active: bool | None, email: str | None, project: str | None
) -> None:
    """Change a user. For their role in a project, see `moorage member add`."""
    if (admin, active, email) == (None, None, None):
        raise click.UsageError("Give --admin, --no-admin, --active, --inactive or --email.")
    role = None if admin is None else "admin" if admin else "user"
    accounts = Accounts.from_settings(project)
    changed = accounts.update_user(name, global_role=role, active=active, email=email)
    kind = "a global admin" if changed["global_role"] == "admin" else "an ordinary user"
    click.echo(f'"{name}" is {kind}, and is {_status(changed)}.')


@user.command()
@click.argument("name", required=False)
@options.yes
@options.as_json
@options.project
def rotate(name: str | None, yes: bool, as_json: bool, project: str | None) -> None:
    """Replace a user's token, or your own. All that is open with the old one ends."""
    accounts = Accounts.from_settings(project)
    me = accounts.get_my_user()
    name = accounts.get_user(name)["username"] if name else me["username"]
    projects = [each["project_name"] for each in accounts.list_projects(username=name)]
    if not (yes or options.confirm(f'Replace the token of "{name}", and end their sessions?')):
        return
    url, changed = accounts.connection.url, accounts.rotate_token(name)
    # Before it is saved, which might fail.
    if as_json:
        click.echo(text.as_json(changed))
    else:
        click.echo(f'Replaced the token of "{name}".')
        _print_login(changed, url, projects)
    if name == me["username"]:
        for file in replace_token(Home(), me["creds"]["token"], changed["creds"]["token"]):
            click.echo(f"It is saved in {file} already.", err=True)


@user.command()
@click.argument("name")
@options.yes
@options.project
def revoke(name: str, yes: bool, project: str | None) -> None:
    """End a user's token and sessions, and issue no other. Their runs go on."""
    accounts = Accounts.from_settings(project)
    accounts.get_user(name)
    if yes or options.confirm(f'Revoke the token of "{name}", and end their sessions?'):
        accounts.revoke_token(name)
        click.echo(f'Revoked the token of "{name}". For a new one: moorage user rotate {name}')


@user.command()
@click.argument("name")
@options.yes
@options.project
def delete(name: str, yes: bool, project: str | None) -> None:
    """Delete a user who has no unfinished run. Their history stays."""
    accounts = Accounts.from_settings(project)
    accounts.get_user(name)
    if yes or options.confirm(f'Delete user "{name}"?'):
        accounts.delete_user(name)
        click.echo(f'Deleted user "{name}".')


def _status(user: User) -> str:
    return "inactive" if not user["active"] else "active" if user["has_token"] else "revoked"


def _print_login(user: UserWithCreds, url: str, projects: Sequence[str]) -> None:
    token = user["creds"]["token"]
    if not projects:
        click.echo(f"The token is shown only this once: {token}")
        return
    click.echo("The token is shown only this once. To log in with it:\n")
    for name in projects:
        command = ["moorage", "project", "add", "--name", name, "--url", url, "--token", token]
        click.echo(f"  {shlex.join(command)}")
    click.echo()
    if urlsplit(url).hostname in _LOOPBACK:
        click.echo("From another machine, put the server's address in that URL.", err=True)
