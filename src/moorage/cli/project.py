"""`moorage project`."""

import os

import click

from moorage.cli import options, text
from moorage.client.accounts import Accounts
from moorage.client.api import Api
from moorage.client.connection import Connection
from moorage.client.errors import NotFound
from moorage.client.settings import Login, read_projects, write_projects
from moorage.spec.errors import did_you_mean, show
from moorage.wire.home import Home

_name = click.option("--name", required=True, help="The project's name on its server.")


@click.group(invoke_without_command=True)
@options.as_json
def project(as_json: bool) -> None:
    """Edit this client's logins, and manage the server's projects."""
    options.default_to(list_projects, {"as_json": as_json})


@project.command("list")
@click.option("--remote", is_flag=True, help="List the projects that you can see on the server.")
@options.as_json
def list_projects(remote: bool, as_json: bool) -> None:
    """List this client's logins, without their tokens."""
    if remote:
        _list_remote(as_json)
        return
    projects, default = read_projects(Home())
    if as_json:
        rows = [
            {"name": n, "url": each.url, "default": n == default} for n, each in projects.items()
        ]
        click.echo(text.as_json({"projects": rows}))
    elif projects:
        cells = ([name, each.url, "yes" * (name == default)] for name, each in projects.items())
        click.echo(text.table(["PROJECT", "URL", "DEFAULT"], cells))
    else:
        click.echo(
            "None, so commands use the server on this machine. To add one: moorage project add"
        )
    _warn_if_overridden()


@project.command()
@_name
@click.option("--url", required=True, help="The server's, such as http://host:3000.")
@click.option("--token", prompt=True, hide_input=True, help="Asked for if unset.")
@click.option(
    "-y/-n", "--yes/--no", "as_default", default=None, help="Make it the default, or not."
)
def add(name: str, url: str, token: str, as_default: bool | None) -> None:
    """Save a project's login, once its server has accepted it."""
    home, login = Home(), Login(url.rstrip("/"), token.strip())
    projects, default = read_projects(home)
    Api(Connection(home, login), name).list_fleets()
    if as_default is None and default not in (None, name):
        as_default = options.confirm(f'Make "{name}" the default?')
    default = name if as_default or default is None else default
    write_projects(home, projects | {name: login}, default)
    click.echo(f'Saved project "{name}"{", as the default" * (default == name)}.')
    _warn_if_overridden()


@project.command("delete")
@_name
@options.yes
def delete_project(name: str, yes: bool) -> None:
    """Forget a project's login. Nothing changes on its server."""
    home = Home()
    projects, default = _knowing(home, name)
    if yes or options.confirm(f'Forget project "{name}"?'):
        del projects[name]
        write_projects(home, projects, default)
        click.echo(f'Forgot project "{name}".')


@project.command("set-default")
@click.argument("name")
def set_default(name: str) -> None:
    """Choose the project that commands use without --project."""
    home = Home()
    write_projects(home, _knowing(home, name)[0], name)
    click.echo(f'Project "{name}" is the default.')
    _warn_if_overridden()


@project.command()
@click.argument("name")
@click.option("--public", is_flag=True, help="Let any user join it.")
def create(name: str, public: bool) -> None:
    """Create a project on the server, with you as its admin."""
    home, accounts = Home(), Accounts.from_settings(name)
    accounts.create_project(is_public=public)
    projects, default = read_projects(home)
    if (login := accounts.connection.login) and login in projects.values():
        write_projects(home, projects | {name: login}, default)
    click.echo(f'Created project "{name}". Commands use it with: --project {name}')


@project.command()
@click.argument("name")
@click.option("--public/--private", default=None, help="Whether any user may join it.")
def update(name: str, public: bool | None) -> None:
    """Change a project on the server."""
    if public is None:
        raise click.UsageError("Give --public or --private.")
    Accounts.from_settings(name).update_project(is_public=public)
    click.echo(f'Project "{name}" is {"public" if public else "private"}.')


@project.command()
@click.argument("name")
@options.yes
def destroy(name: str, yes: bool) -> None:
    """Delete a project from the server, with its secrets. Its history stays."""
    accounts = Accounts.from_settings(name)
    accounts.get_project()
    question = f'Delete project "{name}" and its secrets from {accounts.connection.url}?'
    if yes or options.confirm(question):
        accounts.delete_project()
        click.echo(f'Deleted project "{name}".')


def _list_remote(as_json: bool) -> None:
    found = Accounts.from_settings().list_projects()
    rows = (
        [each["project_name"], str(len(each["members"])), "yes" * each["is_public"]]
        for each in found
    )
    table = text.table(["PROJECT", "MEMBERS", "PUBLIC"], rows)
    click.echo(text.as_json({"projects": found}) if as_json else table)


def _knowing(home: Home, name: str) -> tuple[dict[str, Login], str | None]:
    projects, default = read_projects(home)
    if name not in projects:
        raise NotFound(f"There is no project {show(name)} here.{did_you_mean(name, projects)}")
    return projects, default


def _warn_if_overridden() -> None:
    if os.environ.get("MOORAGE_SERVER_URL"):
        click.echo("MOORAGE_SERVER_URL is set, so commands use none of these.", err=True)
