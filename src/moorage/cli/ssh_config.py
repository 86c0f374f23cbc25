"""`moorage ssh-config`, and the same as a step of other commands."""

import sys

import click

from moorage.cli import options
from moorage.client import ssh_config as settings
from moorage.client.api import Api
from moorage.wire.home import Home


@click.command("ssh-config")
@options.project
def ssh_config(project: str | None) -> None:
    """Make `ssh RUN` work for the project's unfinished runs."""
    home = Home()
    hosts = settings.write_hosts(Api.from_settings(project), home)
    click.echo(f"{settings.config_file(home)} has: {', '.join(hosts) or 'no run yet'}.")
    _offer_to_include(home, may_ask=True)


def set_up_ssh(api: Api, *, may_ask: bool) -> None:
    home = Home()
    declined = home.ssh / "declined"
    settings.write_hosts(api, home)
    if _offer_to_include(home, may_ask=may_ask and not declined.exists()) is False:
        declined.touch()


def _offer_to_include(home: Home, *, may_ask: bool) -> bool | None:
    """The user's answer, if there was a question."""
    if settings.is_included(home):
        return None
    line, file, answer = settings.include_line(home), settings.users_config_file(), None
    if may_ask and sys.stdin.isatty() and sys.stdout.isatty():
        answer = options.confirm(f"For ssh and editors to find runs, add {line} to {file}?")
    if answer:
        settings.include(home)
    else:
        click.echo(f"For ssh and editors to find runs, put this first in {file}: {line}", err=True)
    return answer
