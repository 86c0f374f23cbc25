"""`moorage member`."""

from typing import Any

import click

from moorage.cli import options, text
from moorage.client.accounts import Accounts

role_option = click.option(
    "--role",
    type=click.Choice(["user", "manager", "admin"]),
    default="user",
    help="In the project. user if unset.",
)
_names = click.argument("names", metavar="USER...", nargs=-1, required=True)


@click.group(invoke_without_command=True)
@options.as_json
@options.project
def member(**flags: Any) -> None:
    """Manage who is in a project, and in what role."""
    options.default_to(list_members, flags)


@member.command("list")
@options.as_json
@options.project
def list_members(as_json: bool, project: str | None) -> None:
    """List the project's members."""
    accounts = Accounts.from_settings(project)
    members = accounts.get_project()["members"]
    if as_json:
        click.echo(text.as_json({"project": accounts.project, "members": members}))
        return
    rows = ([m["user"]["username"], m["project_role"], m["user"]["email"] or "-"] for m in members)
    click.echo(text.table(["USER", "ROLE", "EMAIL"], rows))


@member.command()
@_names
@role_option
@options.project
def add(names: tuple[str, ...], role: str, project: str | None) -> None:
    """Add users by name or email address, or change their role."""
    accounts = Accounts.from_settings(project)
    accounts.add_members(*names, role=role)
    for name in names:
        click.echo(f'"{name}" has the role {role} in project "{accounts.project}".')


@member.command()
@_names
@options.yes
@options.project
def remove(names: tuple[str, ...], yes: bool, project: str | None) -> None:
    """Remove members, or leave. Their sessions in the project end, and their runs go on."""
    accounts = Accounts.from_settings(project)
    which = ", ".join(f'"{name}"' for name in names) + f' from project "{accounts.project}"'
    if yes or options.confirm(f"Remove {which}?"):
        accounts.remove_members(*names)
        click.echo(f"Removed {which}.")
