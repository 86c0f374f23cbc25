"""`moorage secret`."""

import sys
from typing import Any

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.client.errors import NotFound
from moorage.spec.errors import did_you_mean, show

_LARGEST_READ = 1024**2


@click.group(invoke_without_command=True)
@options.as_json
@options.project
def secret(**flags: Any) -> None:
    """Keep values that files use as ${{ secrets.NAME }}."""
    options.default_to(list_secrets, flags)


@secret.command("list")
@options.as_json
@options.project
def list_secrets(as_json: bool, project: str | None) -> None:
    """List the names of the secrets."""
    api = Api.from_settings(project)
    secrets = api.list_secrets()
    table = text.table(["NAME", "VALUE"], ([each["name"], "******"] for each in secrets))
    click.echo(text.as_json({"project": api.project, "secrets": secrets}) if as_json else table)


@secret.command()
@click.argument("name")
@options.as_json
@options.project
def get(name: str, as_json: bool, project: str | None) -> None:
    """Print a secret's value, exactly."""
    found = Api.from_settings(project).get_secret(name)
    click.echo(text.as_json(found) if as_json else (found["value"] or "").encode())


@secret.command("set")
@click.argument("name")
@click.argument("value", required=False)
@options.project
def set_secret(name: str, value: str | None, project: str | None) -> None:
    """Create or change a secret.

    Without VALUE it is read from standard input, which keeps it out of your shell's history.
    Put -- before a VALUE that starts with a dash.
    """
    if value is None and sys.stdin.isatty():
        value = click.prompt("Value", hide_input=True)
    elif value is None:
        given = sys.stdin.buffer.read(_LARGEST_READ).decode(errors="surrogateescape")
        value = given.removesuffix("\n").removesuffix("\r")
        if not value:
            raise click.UsageError("Give VALUE, or send it to standard input.")
    Api.from_settings(project).set_secret(name, value or "")
    click.echo(f'Saved secret "{name}".')


@secret.command()
@click.argument("name")
@options.yes
@options.project
def delete(name: str, yes: bool, project: str | None) -> None:
    """Delete a secret. Jobs that already have it keep it."""
    api = Api.from_settings(project)
    secret_id(api, name)
    if yes or options.confirm(f'Delete secret "{name}"?'):
        api.delete_secret(name)
        click.echo(f'Deleted secret "{name}".')


def secret_id(api: Api, name: str) -> str:
    """From the listing, since to get a secret is to read its value."""
    ids = {each["name"]: each["id"] for each in api.list_secrets()}
    if name not in ids:
        raise NotFound(f"There is no secret {show(name)}.{did_you_mean(name, ids)}")
    return ids[name]
