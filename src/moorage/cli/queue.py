"""`moorage queue`."""

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.wire.queue import Share, Waiting


@click.command()
@click.option("--fleet", help="Only the runs that wait for this fleet.")
@click.option(
    "-n",
    "--first",
    type=click.IntRange(0, 10_000),
    default=100,
    help="How many of each fleet's runs to show. 100 if unset.",
)
@options.as_json
@options.project
def queue(fleet: str | None, first: int, as_json: bool, project: str | None) -> None:
    """Show the waiting runs in the order in which they go, and each user's share."""
    api = Api.from_settings(project)
    found = api.get_queue(fleet=fleet, limit=first)
    if as_json:
        click.echo(text.as_json({"project": api.project, **found}))
        return
    runs, shares = found["runs"], found["shares"]
    headings = ["FLEET", "#", "RUN", "USER", "GPUS", "PRIORITY", "SUBMITTED", "START", "REASON"]
    click.echo(
        text.table(headings, map(_run_row, runs)) if found["total"] else "No run is waiting."
    )
    if len(runs) < found["total"]:
        click.echo(f"Shown {len(runs)} of {found['total']} runs. --first shows more.")
    if shares:
        headings = ["FLEET", "USER", "GPUS HELD", "WAITING", "RECENT GPU HOURS", "SHARE"]
        click.echo(f"\n{text.table(headings, map(_share_row, shares))}")


def _run_row(run: Waiting) -> list[str]:
    return [
        run["fleet"] or "-",
        str(run["position"] or "-"),
        run["run_name"],
        run["user"],
        str(run["gpus"]),
        str(run["priority"]),
        text.ago(run["submitted_at"]),
        text.within(start) if (start := run["estimated_start"]) else "unknown",
        "(reserved) " * run["is_reserved"] + run["reason"],
    ]


def _share_row(share: Share) -> list[str]:
    limit = "" if share["max_gpus"] is None else f" of {share['max_gpus']}"
    return [
        share["fleet"],
        share["user"],
        f"{share['gpus']}{limit}",
        str(share["waiting"]),
        f"{share['gpu_hours']:,.2f}",
        f"{share['share']:.0%}",
    ]
