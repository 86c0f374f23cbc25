"""`moorage fleet`."""

import sys
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import click

from moorage.cli import options, text
from moorage.cli.fleet_table import fleets_table, show_setup
from moorage.client.api import Api
from moorage.wire.fleets import Fleet, Instance

_instances = click.option(
    "-i",
    "--instance",
    "nums",
    type=int,
    multiple=True,
    metavar="NUM",
    help="Only this instance. Repeatable.",
)


@click.group(invoke_without_command=True)
@options.of_listing
def fleet(**flags: Any) -> None:
    """List and look after fleets and their instances."""
    options.default_to(list_fleets, flags)


@fleet.command("list")
@options.of_listing
def list_fleets(verbose: bool, watch: bool, as_json: bool, project: str | None) -> None:
    """List fleets and their instances."""
    api = Api.from_settings(project)

    def render() -> str:
        fleets = api.list_fleets()
        if as_json:
            return text.as_json({"project": api.project, "fleets": fleets})
        return fleets_table(fleets, verbose=verbose)

    options.show(render, keep_watching=watch)


@fleet.command()
@click.argument("name", required=False)
@click.option("--id", "fleet_id", type=click.UUID, help="Choose it by id instead.")
@options.as_json
@options.project
def get(name: str | None, fleet_id: UUID | None, as_json: bool, project: str | None) -> None:
    """Show one fleet in full."""
    if (name is None) == (fleet_id is None):
        raise click.UsageError("Give either NAME or --id.")
    found = Api.from_settings(project).get_fleet(name, fleet_id=str(fleet_id) if fleet_id else None)
    click.echo(text.as_json(found) if as_json else fleets_table([found], verbose=True))


@fleet.command("delete")
@click.argument("name")
@_instances
@options.yes
@options.project
def delete_fleet(name: str, nums: Sequence[int], yes: bool, project: str | None) -> None:
    """Delete a fleet, or remove some hosts from it."""
    api = Api.from_settings(project)
    found = api.get_fleet(name)
    what = _in_words(name, nums)
    if not yes and not options.confirm(f"Delete {what}?"):
        return
    if nums:
        api.change_instances("delete_instances", name, nums)
    else:
        api.delete_fleet(name)
    is_rented = any(each["availability_zone"] for each in _chosen(found, nums))
    click.echo(
        f"Terminating {what}. To see it go: moorage fleet -w" if is_rented else f"Deleted {what}."
    )
    for instance in _chosen(found, nums):
        if instance["unreachable"] and instance["instance_type"] and not is_rented:
            host = instance["hostname"]
            click.echo(
                f"{host} was unreachable, so a job that was lost there may still be running."
            )


@fleet.command()
@click.argument("name")
@_instances
@options.project
def drain(name: str, nums: Sequence[int], project: str | None) -> None:
    """Give hosts no new jobs, and let those that they have finish."""
    api = Api.from_settings(project)
    api.change_instances("drain", name, nums or None)
    runs = {run for instance in _chosen(api.get_fleet(name), nums) for run in instance["runs"]}
    still = f"Still running there: {', '.join(sorted(runs))}." if runs else "Nothing runs there."
    click.echo(f"Drained {_in_words(name, nums)}. {still}")


@fleet.command()
@click.argument("name")
@_instances
@options.project
def resume(name: str, nums: Sequence[int], project: str | None) -> None:
    """Give hosts jobs again, with the GPUs that they have now."""
    api = Api.from_settings(project)
    api.change_instances("resume", name, nums or None)
    click.echo(fleets_table([api.get_fleet(name)]))


@fleet.command()
@click.argument("name")
@_instances
@options.project
def trust(name: str, nums: Sequence[int], project: str | None) -> None:
    """Accept the host keys that hosts, and their jump hosts, show now."""
    api = Api.from_settings(project)
    api.change_instances("trust", name, nums or None)
    sys.exit(not show_setup(api, api.get_fleet(name)))


def _chosen(found: Fleet, nums: Sequence[int]) -> list[Instance]:
    return [each for each in found["instances"] if not nums or each["instance_num"] in nums]


def _in_words(name: str, nums: Sequence[int]) -> str:
    some = f"instance{'s' * (len(nums) > 1)} {', '.join(map(str, nums))} of " if nums else ""
    return f'{some}fleet "{name}"'
