"""Applying a fleet: plan, ask, and watch its hosts come up."""

from collections.abc import Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from moorage.cli import options, overrides, text
from moorage.cli.fleet_table import show_launches, show_setup
from moorage.cli.overrides import Flags
from moorage.cli.plan import offers_table, requirements
from moorage.client.api import Api
from moorage.spec.fleet import Fleet, QueueRules
from moorage.wire.fleets import FleetPlan

_FLAGS = {"paths", "project", "yes", "detach", "force", "verbose", "name"}
_HOSTS_NAMED = 8
_OFFERS_SHOWN = 3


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


def plan_fleet(api: Api, configuration: Fleet, folder: Path) -> FleetPlan:
    # Runs are spared the time that it takes to load the cryptography.
    from moorage.client.fleets import prepare_fleet

    return api.get_fleet_plan(prepare_fleet(configuration, folder=folder))


def apply_fleet(api: Api, configuration: Fleet, folder: Path, flags: Flags) -> bool | None:
    """False if a host that it waited for is not ready, and None if the user declines."""
    plan = plan_fleet(api, configuration, folder)
    click.echo(_plan_text(plan, configuration) + "\n")
    fleet = f'fleet "{configuration.name}"' if configuration.name else "the fleet"
    if plan["current_resource"] and not plan["changes"] and not flags["force"]:
        click.echo(f"There is nothing to change in {fleet}.")
        return True
    if not flags["yes"] and not options.confirm(f"{plan['action'].capitalize()} {fleet}?"):
        return None
    applied = api.apply_fleet_plan(plan, force=flags["force"])
    click.echo(f'{plan["action"].capitalize()}d fleet "{applied["name"]}".')
    if configuration.ssh_config and not flags["detach"]:
        return show_setup(api, applied)
    if configuration.nodes and configuration.nodes.target and not flags["detach"]:
        is_new = plan["current_resource"] is None
        wanted = configuration.nodes.target if is_new else configuration.nodes.min
        return show_launches(api, applied, wanted)
    return True


def _queue(rules: bool | QueueRules | None) -> str:
    if not isinstance(rules, QueueRules):
        return "on" if rules else "off"
    most = rules.max_gpus_per_user
    limit = "" if most is None else f", GPUs per user: {most}"
    return f"on{limit}{', with preemption' * rules.preemption}"


def _plan_text(plan: FleetPlan, configuration: Fleet) -> str:
    rows = {
        "Project": plan["project_name"],
        "User": plan["user"],
        "Type": "fleet",
        **(_of_hosts(configuration) or _of_backend(configuration, has_offers=bool(plan["offers"]))),
        "Placement": configuration.placement or "any",
        "Queue": _queue(configuration.queue),
    }
    changes = "\n".join(text.printable(f"  {change}") for change in plan["changes"])
    offers = plan["offers"][:_OFFERS_SHOWN]
    parts = [
        text.properties(rows.items()),
        offers_table(offers, plan["total_offers"], more="") if offers else "",
        changes and f"Changes:\n{changes}",
        *map(text.printable, plan["notes"]),
    ]
    return "\n\n".join(filter(None, parts))


def _of_backend(configuration: Fleet, *, has_offers: bool) -> dict[str, str]:
    rows = {"Nodes": str(configuration.nodes)}
    if configuration.resources:
        rows["Resources"] = requirements(configuration.resources.model_dump(mode="json"))
    if has_offers:
        rows["Spot policy"] = configuration.spot_policy or "on-demand"
    return rows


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
