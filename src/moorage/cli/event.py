"""`moorage event`."""

import time
from collections.abc import Iterable
from typing import Any

import click

from moorage.cli import options, text
from moorage.cli.secret import secret_id
from moorage.client.api import Api
from moorage.wire.events import Event

_LATEST = 100
_REFRESH_SECONDS = 1
_TYPES = ["project", "user", "fleet", "instance", "run", "job", "volume", "gateway", "secret"]


@click.command()
@click.argument("verb", type=click.Choice(["list"]), required=False, expose_value=False)
@options.watch
@options.since
@click.option("--target-run", multiple=True, metavar="NAME", help="Of this run itself.")
@click.option("--target-fleet", multiple=True, metavar="NAME", help="Of this fleet itself.")
@click.option("--target-secret", multiple=True, metavar="NAME", help="Of this secret.")
@click.option("--within-run", multiple=True, metavar="NAME", help="Of this run and its jobs.")
@click.option("--within-fleet", multiple=True, metavar="NAME", help="Of it and its instances.")
@click.option(
    "--include-target-type",
    type=click.Choice(_TYPES),
    multiple=True,
    metavar="TYPE",
    help="Of this kind of thing: run, job, fleet, instance, volume, secret, user or project.",
)
@click.option(
    "-a", "--all", is_flag=True, help="Of all your projects, and for admins of users too."
)
@options.as_json
@options.project
def event(watch: bool, since: str | None, as_json: bool, project: str | None, **flags: Any) -> None:
    """List what has happened, oldest first."""
    if watch and as_json:
        raise click.UsageError("--watch and --json cannot be combined.")
    api = Api.from_settings(project)
    query = _filters(api, flags)
    if since:
        events = list(api.list_events(query | {"ascending": True, "prev_recorded_at": since}))
    else:
        events = list(api.list_events(query, limit=_LATEST + 1))[::-1]
        if len(events) > _LATEST:
            del events[0]
            click.echo(f"These are the latest {_LATEST}. --since shows earlier ones.", err=True)
    if as_json:
        click.echo(text.as_json({"project": query.get("project_name"), "events": events}))
        return
    _print(events, with_project=flags["all"])
    query |= {"ascending": True, "prev_recorded_at": since}
    while watch:
        if events:
            query |= {"prev_recorded_at": events[-1]["recorded_at"], "prev_id": events[-1]["id"]}
        time.sleep(_REFRESH_SECONDS)
        _print(events := list(api.list_events(query)), with_project=flags["all"])


def _filters(api: Api, flags: dict[str, Any]) -> dict[str, Any]:
    filters = {
        "project_name": None if flags["all"] else api.project,
        "target_runs": [api.get_run(name)["id"] for name in flags["target_run"]],
        "within_runs": [api.get_run(name)["id"] for name in flags["within_run"]],
        "target_fleets": [api.get_fleet(name)["id"] for name in flags["target_fleet"]],
        "within_fleets": [api.get_fleet(name)["id"] for name in flags["within_fleet"]],
        "target_secrets": [secret_id(api, name) for name in flags["target_secret"]],
        "include_target_types": flags["include_target_type"],
    }
    return {name: values for name, values in filters.items() if values}


def _print(events: Iterable[Event], *, with_project: bool) -> None:
    for each in events:
        targets = ", ".join(f"{target['type']} {target['name']}" for target in each["targets"])
        actor = f" (by {each['actor_user']})" if each["actor_user"] else ""
        project = each["targets"][0]["project_name"] if with_project else None
        line = text.printable(
            f"{f'[{project}] ' if project else ''}{targets}: {each['message']}{actor}"
        )
        click.echo(f"{click.style(text.local_time(each['recorded_at']), dim=True)}  {line}")
