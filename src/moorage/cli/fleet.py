"""`moorage fleet`."""

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.wire.fleets import Fleet, Instance

_list_options = options.together(options.verbose, options.watch, options.as_json, options.project)


@click.group(invoke_without_command=True)
@_list_options
@click.pass_context
def fleet(context: click.Context, /, **flags: Any) -> None:
    """List fleets and their instances."""
    if context.invoked_subcommand is None:
        context.invoke(list_fleets, **flags)
    else:
        options.hand_down(context, flags)


@fleet.command("list")
@_list_options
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


def fleets_table(fleets: Sequence[Fleet], *, verbose: bool = False) -> str:
    hardware = ["RESOURCES", "DRIVER"] if verbose else ["GPU"]
    headings = ["NAME", "NODES", *hardware, "SPOT", "BACKEND", "PRICE", "STATUS", "CREATED"]
    headings += ["RUNS", "ERROR"] * verbose
    rows = (
        [cells.get(heading, "") for heading in headings]
        for fleet in fleets
        for cells in _rows(fleet)
    )
    faults = (
        text.printable(f"{instance['name']}: {instance['status_message']}")
        for fleet in fleets
        for instance in fleet["instances"]
        if instance["status_message"] and not verbose
    )
    return "\n".join([text.table(headings, rows), *faults])


def _rows(fleet: Fleet) -> Iterator[dict[str, str]]:
    is_cluster = fleet["spec"]["configuration"]["placement"] == "cluster"
    yield {
        "NAME": fleet["name"],
        "NODES": f"{len(fleet['instances'])}{' (cluster)' * is_cluster}",
        "STATUS": text.Status(fleet["status"]),
        "CREATED": text.ago(fleet["created_at"]),
        "ERROR": fleet["status_message"] or "",
    }
    for instance in fleet["instances"]:
        kind, driver = instance["instance_type"], instance["gpu_driver"]
        yield {
            "NAME": f"  instance={instance['instance_num']}",
            "GPU": text.gpus(kind["resources"]) if kind else "-",
            "RESOURCES": text.machine(kind["resources"]) if kind else "-",
            "DRIVER": driver["version"] if driver else "-",
            "SPOT": "spot" if kind and kind["resources"]["spot"] else "-",
            "BACKEND": text.backend(instance["backend"], instance["region"]),
            "PRICE": text.price(instance["price"]),
            "STATUS": _status(instance),
            "CREATED": text.ago(instance["created"]),
            "RUNS": ", ".join(instance["runs"]),
            "ERROR": instance["status_message"] or "",
        }


def _status(instance: Instance) -> str:
    if instance["unreachable"]:
        return text.Status("unreachable")
    if instance["status"] == "busy" and instance["total_blocks"] != 1:
        return f"{instance['busy_blocks']}/{instance['total_blocks']} busy"
    return text.Status(instance["status"])
