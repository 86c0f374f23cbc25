"""Sweeps on the command line: their counts, picking a member, and `moorage retry`."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Final

import click

from moorage.cli import options
from moorage.client.run import Run
from moorage.client.sdk import Client
from moorage.wire.runs import Sweep

_OTHER_STATES: Final = ("failed", "stopped", "running", "waiting")


def counts(sweep: Sweep) -> str:
    shown = (f"{sweep[state]} {state}" for state in _OTHER_STATES if sweep[state])
    return ", ".join([f"{sweep['done']}/{sweep['total']} done", *shown])


def assignments(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def pick_members(sweep: Run, wishes: Sequence[str]) -> list[Run]:
    """Those that match every wish, which is a number or `NAME=VALUE`."""

    def matches(run: Run) -> bool:
        member = run.data["member"]
        assert member is not None
        marks = {str(member["num"]), run.name, *map("=".join, member["variables"].items())}
        return marks.issuperset(wishes)

    if found := list(filter(matches, sweep.members())):
        return found
    raise click.ClickException(
        f'Sweep "{sweep.name}" has no member {shlex.join(wishes)}. See: moorage ps {sweep.name}'
    )


@click.command()
@options.run_name
@click.option("-d", "--detach", is_flag=True, help="Leave once they are submitted.")
@options.yes
@options.project
def retry(name: str, detach: bool, yes: bool, project: str | None) -> None:
    """Run again the members of a finished sweep that failed or were stopped.

    Exits with 0 if the whole sweep ends done, else with 1.
    """
    # `ps` shares this module, and is spared what attaching loads.
    from moorage.cli.attached import attach, note

    client = Client.from_config(project)
    run = client.runs[name]
    sweep = run.data["sweep"]
    undone = sweep["total"] - sweep["done"] if sweep and run.status.is_finished() else 0
    which = f'{undone} of the members of "{name}"'
    if undone and not yes and not options.confirm(f"Run {which} again?"):
        return
    run.retry()
    click.echo(f"Submitted {which} again.")
    if not detach:
        sys.exit(not attach(client.api, run.data, may_ask=not yes))
    note(f"To follow it: moorage logs -f {name}")
