"""`moorage logs`."""

import signal
from base64 import b64decode

import click

from moorage.cli import options, text
from moorage.client.api import Api
from moorage.client.follow import Follower, most_telling, submissions_of


@click.command()
@options.run_name
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@click.option("-d", "--diagnose", is_flag=True, help="Show what the server did with the job.")
@options.replica
@click.option("--job", type=click.IntRange(min=0), default=0, metavar="N", help="0 if unset.")
@options.since
@options.project
def logs(
    name: str,
    follow: bool,
    diagnose: bool,
    replica: int | None,
    job: int,
    since: str | None,
    project: str | None,
) -> None:
    """Print the output of a run's latest try, or of a live replica, byte for byte."""
    api = Api.from_settings(project)
    run = api.get_run(name)
    submissions = submissions_of(run, job, replica)
    if not submissions and (job or replica):
        what = f"replica {replica}" if replica else f"job {job}"
        raise click.ClickException(f'Run "{name}" has no {what}.')

    latest = list(filter(None, [most_telling(run, submissions)]))
    if diagnose:
        for submission in latest:
            for entry in api.diagnose(name, submission["id"])["logs"]:
                message = text.printable(b64decode(entry["message"]).decode().strip())
                click.echo(f"{text.local_time(entry['timestamp'])}  {message}")
    elif follow:
        for news in Follower(api, run, job_num=job, replica_num=replica, since=since):
            if isinstance(news, bytes):
                write_output(news)
    else:
        for submission in latest:
            for data, _ in api.output(submission["id"], since=since):
                write_output(data)


def write_output(data: bytes) -> None:
    """Ctrl-C waits for the end of a piece, since it would not be sent again."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        click.echo(data, nl=False)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
