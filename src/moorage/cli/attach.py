"""`moorage attach`."""

import sys
from contextlib import closing, suppress

import click

from moorage.cli import options, text
from moorage.cli.attached import note
from moorage.cli.forwarded import Forwarded, port_options
from moorage.cli.logs import write_output
from moorage.cli.ssh_config import set_up_ssh
from moorage.client.api import Api
from moorage.client.channel import JobRef
from moorage.client.follow import Follower, changes_of, submissions_of, tirelessly
from moorage.client.forwarding import Ports
from moorage.wire.runs import FINISHED, job_in_words


@click.command()
@options.run_name
@click.option("--logs", is_flag=True, help="Print the job's output too.")
@port_options
@options.replica
@options.job
@options.since
@options.project
def attach(
    name: str,
    logs: bool,
    ports: Ports,
    host: str,
    replica: int | None,
    job: int,
    since: str | None,
    project: str | None,
) -> None:
    """Forward a run's ports until it ends, or until Ctrl-C, which leaves it running.

    Exits with 1 if the run ends any other way than done.
    """
    if since and not logs:
        raise click.UsageError("--since needs --logs.")
    api = Api.from_settings(project)
    run = api.get_run(name)
    if run["status"] in FINISHED:
        raise click.ClickException(
            f'Run "{name}" has ended: {run["status"]}. To read its output: moorage logs {name}'
        )
    if run["sweep"]:
        raise click.ClickException(f'Run "{name}" is a sweep. Name a member: moorage ps {name}')
    if run["jobs"] and not submissions_of(run, job, replica):
        raise click.ClickException(f'Run "{name}" has no {job_in_words(job, replica)}.')
    set_up_ssh(api, may_ask=True)
    if run["status"] != "running":
        note(text.reasons(api.why(run_id=run["id"])))

    is_first = not job and replica is None
    ssh_host = name if is_first or len(run["jobs"]) < 2 else f"{name}-{job}-{replica or 0}"
    follower = Follower(api, run, job_num=job, replica_num=replica, since=since)
    forwarded = Forwarded(api, JobRef(name, job, replica), ports, host, note)
    with suppress(KeyboardInterrupt), closing(forwarded):
        for news in tirelessly(lambda: follower if logs else changes_of(api, run)):
            if isinstance(news, bytes):
                write_output(news)
            elif news["status"] in FINISHED:
                note(text.reasons(api.why(run_id=run["id"])))
                sys.exit(news["status"] != "done")
            elif forwarded.follow(news):
                note(f'Attached to run "{name}". For a shell: ssh {ssh_host}')
    note(f'\nRun "{name}" goes on.')
