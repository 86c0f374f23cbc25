"""Options and prompts that many commands share."""

import re
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click

from moorage.client.api import Api
from moorage.client.errors import ClientError

F = TypeVar("F", bound=Callable[..., Any])

_REFRESH_SECONDS = 2
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _since(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"([0-9]+)([smhdw])", text):
            return (datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})).isoformat()
        return datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise click.BadParameter("expected a duration such as 5m, or an ISO 8601 time") from None


def _complete_run(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    try:
        runs = Api.from_settings(context.params.get("project")).list_runs(limit=200)
        names = dict.fromkeys(run["run_spec"]["run_name"] for run in runs)
    except ClientError:
        return []
    return [name for name in names if name.startswith(start)]


project = click.option("--project", metavar="NAME", help="Use this project, not the default one.")
yes = click.option("-y", "--yes", is_flag=True, help="Don't ask before acting.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show more.")
watch = click.option("-w", "--watch", is_flag=True, help="Keep it up to date until Ctrl-C.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
since = click.option(
    "--since", metavar="WHEN", callback=_since, help="Start this long ago (5m), or at this time."
)
replica = click.option(
    "--replica", type=click.IntRange(min=0), metavar="N", help="Only this replica of a service."
)
job = click.option("--job", type=click.IntRange(min=0), default=0, metavar="N", help="0 if unset.")
of_listing = together(verbose, watch, as_json, project)
run_name = click.argument("name", metavar="RUN", shell_complete=_complete_run)


def output_format(plain: str) -> Callable[[F], F]:
    """`--json`, and dstack's longer way to say it."""

    def set_json(context: click.Context, _: click.Parameter, format_name: str | None) -> None:
        context.meta["json"] = format_name == "json"

    def with_format(context: click.Context, _: click.Parameter, flag: bool) -> bool:
        return flag or context.meta["json"]

    return together(
        click.option("--json", "as_json", is_flag=True, callback=with_format, help="Print JSON."),
        click.option(
            "--format",
            type=click.Choice([plain, "json"]),
            is_eager=True,
            expose_value=False,
            callback=set_json,
            help="The same as --json, when json.",
        ),
    )


def confirm(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False)
    answer = sys.stdin.readline()
    if not answer.endswith("\n") or not sys.stdin.isatty():
        click.echo()
    if not answer:
        raise click.ClickException("There is no input to answer from. Pass -y to go ahead.")
    return answer.strip().lower() in ("y", "yes")


def show(render: Callable[[], str], *, keep_watching: bool) -> None:
    text = render()
    try:
        while keep_watching:
            click.clear()
            click.echo(text)
            time.sleep(_REFRESH_SECONDS)
            text = render()
    except KeyboardInterrupt:
        return
    click.echo(text)


def default_to(command: click.Command, flags: dict[str, Any]) -> None:
    """Run `command` if no subcommand is named. If one is, the group's flags count as its own."""
    group = click.get_current_context()
    if group.invoked_subcommand is None:
        group.invoke(command, **flags)
    else:
        given = {name: value for name, value in flags.items() if value}
        group.default_map = {group.invoked_subcommand: given}
