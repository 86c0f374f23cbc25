"""Commands about one run: `stop`, `wait`, `why` and `run get`."""

import sys
from contextlib import suppress
from uuid import UUID

import click

from moorage.cli import options, text
from moorage.cli.service_status import await_readiness
from moorage.client.api import Api
from moorage.client.sdk import Client

_QUICK_STOP_SECONDS = 3


@click.command()
@options.run_name
@click.option("-x", "--abort", is_flag=True, help="Kill it at once, with no time to clean up.")
@options.yes
@options.project
def stop(name: str, abort: bool, yes: bool, project: str | None) -> None:
    """Stop a run, and every process that it started."""
    run = Client.from_config(project).runs[name]
    if run.status.is_finished():
        click.echo(f'Run "{name}" has already ended: {run.status}.')
        return
    if not yes and not options.confirm(f'{"Abort" if abort else "Stop"} run "{name}"?'):
        return
    run.stop(abort)
    with suppress(TimeoutError):
        run.wait(_QUICK_STOP_SECONDS)
    click.echo(text.reasons(run.why()))


@click.command()
@options.run_name
@click.option("--ready", is_flag=True, help="Wait for a service to serve what was last applied.")
@options.project
def wait(name: str, ready: bool, project: str | None) -> None:
    """Wait for a run to end. Exits with 0 if it is done, else with 1."""
    client = Client.from_config(project)
    run = client.runs[name]
    if ready and not run.service_url:
        raise click.UsageError(f'--ready is for services, and "{name}" is none.')
    if ready:
        sys.exit(not await_readiness(client.api, run.data, click.echo))
    status, answer = run.wait(), run.why()
    click.echo(text.reasons(answer, answer["last_output"]))
    sys.exit(status != "done")


@click.command()
@options.run_name
@options.as_json
@options.project
def why(name: str, as_json: bool, project: str | None) -> None:
    """Say why a run waits, or why it failed, or how a service is doing."""
    answer = Client.from_config(project).runs[name].why()
    click.echo(text.as_json(answer) if as_json else text.reasons(answer, answer["last_output"]))


@click.group()
def run() -> None:
    """Look at one run."""


@run.command()
@click.argument("name", required=False)
@click.option("--id", "run_id", type=click.UUID, help="Choose it by id instead.")
@click.option("--json", is_flag=True, expose_value=False, help="Print JSON, as it does anyway.")
@options.project
def get(name: str | None, run_id: UUID | None, project: str | None) -> None:
    """Print all that is known of a run."""
    if (name is None) == (run_id is None):
        raise click.UsageError("Give either NAME or --id.")
    found = Api.from_settings(project).get_run(name, run_id=str(run_id) if run_id else None)
    click.echo(text.as_json(found))
