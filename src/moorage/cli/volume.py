"""`moorage volume`, and applying one."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.client.errors import NotFound
from moorage.wire.volumes import Volume

_POLL_SECONDS = 0.2


@click.group(invoke_without_command=True)
@options.of_listing
def volume(**flags: Any) -> None:
    """List and delete volumes."""
    options.default_to(list_volumes, flags)


@volume.command("list")
@options.of_listing
def list_volumes(verbose: bool, watch: bool, as_json: bool, project: str | None) -> None:
    """List volumes."""
    api = Api.from_settings(project)

    def render() -> str:
        volumes = api.list_volumes()
        listing = {"project": api.project, "volumes": volumes}
        return text.as_json(listing) if as_json else _table(volumes, verbose=verbose)

    options.show(render, keep_watching=watch)


@volume.command()
@click.argument("name")
@options.as_json
@options.project
def get(name: str, as_json: bool, project: str | None) -> None:
    """Show one volume in full."""
    found = Api.from_settings(project).get_volume(name)
    click.echo(text.as_json(found) if as_json else _table([found], verbose=True))


@volume.command("delete")
@click.argument("name")
@options.yes
@options.project
def delete_volume(name: str, yes: bool, project: str | None) -> None:
    """Delete a volume and its data. An adopted one is only forgotten."""
    api = Api.from_settings(project)
    is_adopted = api.get_volume(name)["external"]
    what = f'Forget volume "{name}"?' if is_adopted else f'Delete volume "{name}" and its data?'
    if yes or options.confirm(what):
        api.delete_volume(name)
        click.echo(f'{"Forgot" if is_adopted else "Deleting"} volume "{name}".')


def apply_volume(api: Api, configuration: dict[str, Any], *, yes: bool, detach: bool) -> bool:
    """Whether the volume is ready for runs."""
    name = configuration["name"]
    with suppress(NotFound):
        if name and (current := api.get_volume(name))["configuration"] == configuration:
            click.echo(f'There is nothing to change in volume "{name}".')
            return current["status"] == "active"
    source = (
        configuration.get("claim_name")
        or configuration.get("volume_id")
        or f"{configuration.get('size') or 0:g}GB"
    )
    where = text.backend(configuration["backend"], configuration.get("region", ""))
    click.echo(text.properties([("Type", "volume"), ("Backend", where), ("Volume", source)]) + "\n")
    if not yes and not options.confirm(f'Create volume "{name}"?' if name else "Create it?"):
        return False
    created = api.create_volume(configuration)
    while not detach and created["status"] == "submitted" and not created["status_message"]:
        time.sleep(_POLL_SECONDS)
        created = api.get_volume(created["name"])
    click.echo(f'Volume "{created["name"]}" is {created["status"]}.')
    if created["status_message"]:
        sys.exit(text.printable(created["status_message"]))
    return created["status"] == "active"


def _table(volumes: Sequence[Volume], *, verbose: bool) -> str:
    headings = [
        "NAME",
        "BACKEND",
        "SIZE",
        "STATUS",
        "CREATED",
        *["ID", "RUNS", "ERROR"] * verbose,
    ]
    rows = (
        [
            each["name"],
            text.backend(each["configuration"]["backend"], _place(each)),
            f"{each['provisioning_data']['size_gb']}GB" if each["provisioning_data"] else "-",
            text.Status(each["status"]),
            text.ago(each["created_at"]),
            each["volume_id"] or "",
            ", ".join(each["runs"]),
            each["status_message"] or "",
        ][: len(headings)]
        for each in volumes
    )
    return text.table(headings, rows)


def _place(volume: Volume) -> str:
    data = volume["provisioning_data"]
    return str((data and data["availability_zone"]) or volume["configuration"]["region"])
