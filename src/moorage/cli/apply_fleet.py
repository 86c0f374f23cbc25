"""Applying a fleet: plan, ask, and watch its hosts come up."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from moorage.cli import options, overrides, text
from moorage.cli.fleet_table import show_setup
from moorage.cli.overrides import Flags
from moorage.client.api import Api
from moorage.spec.fleet import Fleet
from moorage.wire.fleets import FleetPlan

_FLAGS = {"path", "project", "yes", "detach", "force", "verbose", "name"}
_HOSTS_NAMED = 8


def refuse_run_flags(*, besides: Sequence[str]) -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source is ParameterSource.COMMANDLINE and parameter.name not in (*_FLAGS, *besides):
            raise click.UsageError(f"{parameter.get_error_hint(context)} is for runs only.")


def with_fleet_flags(configuration: Fleet, flags: Flags) -> Fleet:
    refuse_run_flags(besides=["env"])
    name, env = flags["name"] or configuration.name, configuration.env | overrides.env_of(flags)
    return configuration.model_copy(update={"name": name, "env": env})


def apply_fleet(api: Api, configuration: Fleet, folder: Path, flags: Flags) -> None:
    # Runs are spared the time that it takes to load the cryptography.
    from moorage.client.fleets import prepare_fleet

    plan = api.get_fleet_plan(prepare_fleet(configuration, folder=folder))
    click.echo(_plan_text(plan, configuration) + "\n")
    fleet = f'fleet "{configuration.name}"' if configuration.name else "the fleet"
    if plan["current_resource"] and not plan["changes"] and not flags["force"]:
        click.echo(f"There is nothing to change in {fleet}.")
        return
    if flags["yes"] or options.confirm(f"{plan['action'].capitalize()} {fleet}?"):
        applied = api.apply_fleet_plan(plan, force=flags["force"])
        click.echo(f'{plan["action"].capitalize()}d fleet "{applied["name"]}".')
        if configuration.ssh_config and not flags["detach"]:
            sys.exit(not show_setup(api, applied))


def _plan_text(plan: FleetPlan, configuration: Fleet) -> str:
    rows = {
        "Project": plan["project_name"],
        "User": plan["user"],
        "Type": "fleet",
        **(_of_hosts(configuration) or {"Nodes": str(configuration.nodes)}),
        "Placement": configuration.placement or "any",
        "Queue": "on" if configuration.queue else "off",
    }
    changes = "\n".join(text.printable(f"  {change}") for change in plan["changes"])
    parts = [text.properties(rows.items()), changes and f"Changes:\n{changes}", *plan["notes"]]
    return "\n\n".join(filter(None, parts))


def _of_hosts(configuration: Fleet) -> dict[str, str]:
    if configuration.ssh_config is None:
        return {}
    names = [host.hostname for host in configuration.ssh_config.resolved_hosts()]
    more = f" and {len(names) - _HOSTS_NAMED} more" * (len(names) > _HOSTS_NAMED)
    return {
        "Hosts": ", ".join(names[:_HOSTS_NAMED]) + more,
        "Blocks": str(configuration.blocks),
        "Runtime": configuration.runtime or "container",
    }
