"""`moorage offer`."""

from typing import Any

import click

from moorage.cli import options, overrides, text
from moorage.cli.offer_groups import show_groups
from moorage.cli.plan import offers_table
from moorage.client.api import Api
from moorage.spec.task import Task

_ANYTHING = {"cpu": "0..", "memory": "0..", "disk": "0.."}

listing_options = options.together(
    click.option("--full-offers", is_flag=True, help="Show whole machines, not the job's part."),
    click.option("--unallocated", is_flag=True, help="Show only what no job holds."),
)


@click.command()
@overrides.resource_options
@overrides.profile_options
@click.option(
    "--max-offers", type=click.IntRange(1, 10_000), default=50, metavar="N", help="50 if unset."
)
@click.option(
    "--group-by",
    multiple=True,
    metavar="gpu[,backend,region,count]",
    help="Sum the offers up by GPU model, and by these.",
)
@listing_options
@options.output_format("plain")
@options.project
def offer(as_json: bool, project: str | None, **flags: Any) -> None:
    """List what a job could run on."""
    profile = overrides.profile_of(flags)
    spot_policy = (profile and profile.spot_policy) or "auto"
    task = Task.model_validate(
        {"commands": [":"], "resources": _ANYTHING, "spot_policy": spot_policy}
    )
    spec: dict[str, Any] = {
        "configuration": overrides.with_overrides(task, flags).model_dump(mode="json"),
        "profile": profile and profile.model_dump(mode="json"),
    }
    if flags["group_by"]:
        show_groups(Api.from_settings(project), spec, flags, as_json=as_json)
        return
    plan = Api.from_settings(project).get_plan(spec, for_offers_only=True, **listing(flags))
    job = plan["job_plans"][0]
    if as_json:
        asker = {"project": plan["project_name"], "user": plan["user"]}
        found = {"offers": job["offers"], "total_offers": job["total_offers"]}
        click.echo(
            text.as_json({**asker, "requirements": job["job_spec"]["requirements"], **found})
        )
    elif job["offers"]:
        click.echo(offers_table(job["offers"], job["total_offers"]))
    else:
        click.echo("No instance has what you asked for. To see what there is: moorage fleet -v")
    for note in plan["notes"]:
        click.echo(text.printable(note), err=True)


def listing(flags: overrides.Flags) -> dict[str, Any]:
    """The options of `get_plan` that shape a list of offers."""
    return {
        "max_offers": flags["max_offers"],
        "full_offers": flags["full_offers"],
        "unallocated_resources": flags["unallocated"],
    }
