"""`moorage logs`."""

import signal
from base64 import b64decode
from datetime import datetime

import click

from moorage.cli import options, text
from moorage.cli.sweeps import assignments, pick_members
from moorage.client.run import Run
from moorage.client.sdk import Client


@click.command()
@options.run_name
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@click.option("-d", "--diagnose", is_flag=True, help="Show what the server did with the job.")
@click.option(
    "-m",
    "--member",
    "members",
    multiple=True,
    metavar="N|K=V",
    help="Only the members of a sweep with this number or value. Repeatable.",
)
@options.replica
@options.job
@options.since
@options.project
def logs(
    name: str,
    follow: bool,
    diagnose: bool,
    members: tuple[str, ...],
    replica: int | None,
    job: int,
    since: str | None,
    project: str | None,
) -> None:
    """Print the output of a run's latest try, or of a live replica, byte for byte.

    For a sweep, that of each member in turn, under a heading on standard error.
    """
    client = Client.from_config(project)
    named = client.runs[name]
    runs = pick_members(named, members) if members or named.data["sweep"] else [named]
    for run in runs:
        if len(runs) > 1:
            heading = text.printable(f"==> {run.name}  {assignments(run.variables)}")
            click.echo(click.style(heading, dim=True), err=True)
        _print(client, run, follow=follow, diagnose=diagnose, replica=replica, job=job, since=since)


def _print(
    client: Client,
    run: Run,
    *,
    follow: bool,
    diagnose: bool,
    replica: int | None,
    job: int,
    since: str | None,
) -> None:
    if not diagnose:
        start_time = datetime.fromisoformat(since) if since else None
        for data in run.logs(start_time, replica_num=replica, job_num=job, follow=follow):
            write_output(data)
    elif submission := run.submission(replica_num=replica, job_num=job):
        for entry in client.api.diagnose(run.name, submission["id"])["logs"]:
            message = text.printable(b64decode(entry["message"]).decode().strip())
            click.echo(f"{text.local_time(entry['timestamp'])}  {message}")


def write_output(data: bytes) -> None:
    """Ctrl-C waits for the end of a piece, since it would not be sent again."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        click.echo(data, nl=False)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
