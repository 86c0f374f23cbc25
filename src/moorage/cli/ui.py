"""`moorage ui`."""

import webbrowser

import click

from moorage.cli import options
from moorage.client.api import Api


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@options.project
def ui(no_browser: bool, project: str | None) -> None:
    """Open the web console, signed in."""
    api = Api.from_settings(project)
    invitation = api.invite_to_console()
    click.echo(invitation["url"])
    minutes = invitation["expires_in"] // 60
    click.echo(f"This link signs one browser in as you, within {minutes} minutes.", err=True)
    if not no_browser:
        webbrowser.open(invitation["url"])
