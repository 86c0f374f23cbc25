"""Fleets and their instances, as a table and as they are set up."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import click

from moorage.cli import text
from moorage.client.api import Api
from moorage.client.follow import patiently
from moorage.wire.fleets import Fleet, Instance

_POLL_SECONDS = 0.2


def fleets_table(fleets: Sequence[Fleet], *, verbose: bool = False) -> str:
    hardware = ["RESOURCES", "DRIVER"] if verbose else ["GPU"]
    headings = ["NAME", "NODES", *hardware, "SPOT", "BACKEND", "PRICE", "STATUS", "CREATED"]
    headings += ["HOST", "RUNS", "ERROR"] * verbose
    rows = (
        [cells.get(heading, "") for heading in headings]
        for fleet in fleets
        for cells in _rows(fleet)
    )
    things: list[Fleet | Instance] = [*fleets, *(i for fleet in fleets for i in fleet["instances"])]
    faults = (
        text.printable(f"{each['name']}: {each['status_message']}")
        for each in things
        if each["status_message"] and not verbose
    )
    return "\n".join([text.table(headings, rows), *faults])


def _rows(fleet: Fleet) -> Iterator[dict[str, str]]:
    configuration = fleet["spec"]["configuration"]
    nodes = str(len(fleet["instances"]))
    if (bounds := configuration["nodes"]) and bounds["min"] != bounds["max"]:
        nodes = f"{bounds['min']}..{'' if bounds['max'] is None else bounds['max']}"
    elif bounds:
        nodes = str(bounds["min"])
    yield {
        "NAME": fleet["name"],
        "NODES": nodes + " (cluster)" * (configuration["placement"] == "cluster"),
        "STATUS": text.Status(fleet["status"]),
        "CREATED": text.ago(fleet["created_at"]),
        "ERROR": fleet["status_message"] or "",
    }
    for instance in fleet["instances"]:
        kind, driver = instance["instance_type"], instance["gpu_driver"]
        yield {
            "NAME": f"  instance={instance['instance_num']}",
            "NODES": kind["name"] if kind and instance["backend"] != "remote" else "",
            "GPU": text.gpus(kind["resources"]) if kind else "-",
            "RESOURCES": text.machine(kind["resources"]) if kind else "-",
            "DRIVER": driver["version"] if driver else "-",
            "SPOT": "spot" if kind and kind["resources"]["spot"] else "-",
            "BACKEND": text.backend(instance["backend"], instance["region"]),
            "PRICE": text.price(instance["price"]),
            "STATUS": _status(instance),
            "CREATED": text.ago(instance["created"]),
            "HOST": instance["hostname"],
            "RUNS": ", ".join(instance["runs"]),
            "ERROR": instance["status_message"] or "",
        }


def _status(instance: Instance) -> str:
    if instance["unreachable"]:
        return text.Status("unreachable")
    if instance["drained"]:
        return "draining" if instance["runs"] else "drained"
    if instance["health_status"] == "failure":
        return text.Status("unfit")
    if instance["status"] == "busy" and instance["total_blocks"] != 1:
        return f"{instance['busy_blocks']}/{instance['total_blocks']} busy"
    return text.Status(instance["status"])


def show_setup(api: Api, fleet: Fleet) -> bool:
    """Print a line for each host once it has been tried. True if all of them take jobs."""
    reported: set[str] = set()
    total = len(fleet["instances"])
    while True:
        for instance in fleet["instances"]:
            is_tried = instance["status"] != "provisioning" or instance["unreachable"]
            if is_tried and instance["id"] not in reported:
                reported.add(instance["id"])
                click.echo(text.printable(f"[{len(reported)}/{total}] {_outcome(instance)}"))
        if all(instance["id"] in reported for instance in fleet["instances"]):
            break
        time.sleep(_POLL_SECONDS)
        fleet = patiently(partial(api.get_fleet, fleet_id=fleet["id"]))
    faulty = sum(map(_is_faulty, fleet["instances"]))
    ready = f'Fleet "{fleet["name"]}" has {total - faulty} of {total} hosts ready.'
    click.echo(f"{ready} The server keeps trying the rest." if faulty else ready)
    return not faulty


def show_launches(api: Api, fleet: Fleet, wanted: int) -> bool:
    """Print a line for each instance once it takes jobs. False if the fleet can't get so many."""
    ready: set[str] = set()
    while True:
        for instance in fleet["instances"]:
            if instance["status"] in ("idle", "busy") and instance["id"] not in ready:
                ready.add(instance["id"])
                click.echo(text.printable(f"[{len(ready)}/{wanted}] {_outcome(instance)}"))
        is_launching = any(each["status"] == "provisioning" for each in fleet["instances"])
        if len(ready) >= wanted or (fleet["status_message"] and not is_launching):
            break
        time.sleep(_POLL_SECONDS)
        fleet = patiently(partial(api.get_fleet, fleet_id=fleet["id"]))
    summary = f'Fleet "{fleet["name"]}" has {len(ready)} of {wanted} instances ready.'
    click.echo(text.printable(" ".join(filter(None, (summary, fleet["status_message"])))))
    return len(ready) >= wanted


def _is_faulty(instance: Instance) -> bool:
    return instance["unreachable"] or instance["health_status"] == "failure"


def _outcome(instance: Instance) -> str:
    name, kind = f"{instance['name']} ({instance['hostname']})", instance["instance_type"]
    if _is_faulty(instance) or kind is None:
        return f"{name} is not ready. {instance['status_message']}"
    blocks = f" blocks={instance['total_blocks']}" * (instance["total_blocks"] != 1)
    warning = f" {instance['status_message']}" if instance["status_message"] else ""
    return f"{name} is ready: {text.machine(kind['resources'])}{blocks}.{warning}"
