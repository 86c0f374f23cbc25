"""`moorage cost`."""

import click

from moorage.cli import options, text
from moorage.client.api import Api


@click.command()
@options.since
@click.option(
    "--by", type=click.Choice(["user", "fleet", "run"]), default="fleet", help="fleet if unset."
)
@options.as_json
@options.project
def cost(since: str | None, by: str, as_json: bool, project: str | None) -> None:
    """Show what cloud instances have cost, idle time included."""
    api = Api.from_settings(project)
    costs = api.get_costs(since=since, by=by)
    if as_json:
        click.echo(text.as_json({"project": api.project, **costs}))
        return
    amounts = ("used", "idle", "total") if by == "fleet" else ("total",)
    rows = (
        [row["name"] or "(idle)", *(_dollars(dict(row)[amount]) for amount in amounts)]
        for row in costs["rows"]
    )
    click.echo(text.table([by.upper(), *(amount.upper() for amount in amounts)], rows))
    hourly = text.price(costs["hourly"])
    click.echo(f"\n{_dollars(costs['total'])} in all. The present instances cost {hourly} an hour.")


def _dollars(amount: object) -> str:
    return f"${amount:,.2f}"
