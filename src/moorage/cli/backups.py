"""`moorage server backup` and `restore`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from moorage.client.embedded import turn_to_start
from moorage.wire.home import Home


def database_url() -> str | None:
    """Only from the environment, since a command line would show its password to everyone."""
    return os.environ.get("MOORAGE_DATABASE_URL") or None


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--no-logs", is_flag=True, help="Leave out the jobs' output.")
def backup(file: Path, no_logs: bool) -> None:
    """Save the server's database, keys, uploads and output in a tar FILE. It may be running."""
    from moorage.server.backups import back_up

    with _reporting("No backup was made"):
        back_up(Home().data, database_url(), file, with_logs=not no_logs)
    click.echo(f"Saved {file}. It holds the key to all secrets, so keep it as safe as they are.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into an unused MOORAGE_HOME, and into MOORAGE_DATABASE_URL if that is set."""
    from moorage.server.backups import restore

    home = Home()
    with _reporting("Nothing was restored"), turn_to_start(home):
        restore(file, home.data, database_url())
    click.echo(
        f"Restored {file}. Put the settings in {home.server_settings}, make sure that the old"
        " server has stopped, then run: moorage server"
    )


@contextmanager
def _reporting(outcome: str) -> Iterator[None]:
    from moorage.server.backups import StoreError

    try:
        yield
    except (OSError, StoreError) as error:
        raise click.ClickException(f"{outcome}: {error}.") from None
