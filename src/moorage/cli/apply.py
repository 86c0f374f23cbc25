"""`moorage apply`."""

import sys
from pathlib import Path
from typing import Any

import click

from moorage.cli import options, overrides
from moorage.cli.apply_file import read_file
from moorage.cli.apply_fleet import apply_fleet, refuse_run_flags, with_fleet_flags
from moorage.cli.apply_run import apply_run, with_run_flags
from moorage.cli.apply_several import apply_several
from moorage.cli.forwarded import port_options
from moorage.cli.offer import listing_options
from moorage.cli.volume import apply_volume
from moorage.client.api import Api
from moorage.spec.fleet import Fleet
from moorage.spec.runs import BaseRun
from moorage.spec.volume import Volume


@click.command()
@click.option(
    "-f",
    "--file",
    "paths",
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    multiple=True,
    default=[".dstack.yml"],
    show_default=True,
    help="The configuration, or - for standard input. Repeatable.",
)
@options.yes
@click.option("-d", "--detach", is_flag=True, help="Leave once it is submitted.")
@click.option("--force", is_flag=True, help="Replace an active run even if nothing has changed.")
@options.verbose
@click.option("-n", "--name", metavar="NAME", help="Use this name, not the file's.")
@click.option("-e", "--env", multiple=True, metavar="K[=V]", help="Set a variable. Repeatable.")
@port_options
@overrides.resource_options
@overrides.profile_options
@click.option("-P", "--repo", metavar="REPO", help="Check out this Git folder or URL.")
@click.option("--repo-branch", metavar="NAME", help="Check out this branch.")
@click.option("--repo-hash", metavar="HASH", help="Check out this commit.")
@click.option("--no-repo", is_flag=True, help="Check nothing out.")
@click.option("-t", "--token", metavar="TOKEN", help="Clone with this token.")
@click.option(
    "--git-identity",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Clone with this SSH key.",
)
@click.option(
    "--max-offers", type=click.IntRange(1, 10_000), default=3, metavar="N", help="3 if unset."
)
@listing_options
@options.project
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
def apply(paths: tuple[str, ...], project: str | None, **flags: Any) -> None:
    """Plan a configuration, submit it and stream its output.

    ARGS replace ${{ run.args }} in its commands. Of several files, fleets and volumes go first,
    then runs in the order of their `after`. Exits with 0 if every run ends done, or if every host
    of the fleet is ready, else with 1.
    """
    if "-" in paths and not flags["yes"]:
        raise click.UsageError("With -f -, standard input can't answer questions too. Pass -y.")
    named = [word for word in flags["arguments"][:1] if word.endswith((".yml", ".yaml"))]
    if named and paths[0] != "-" and not Path(paths[0]).exists():
        raise click.UsageError(f"There is no {paths[0]}. Did you mean -f {named[0]}?")
    file, *others = map(read_file, dict.fromkeys(paths))
    if others:
        apply_several([file, *others], project, flags)
        return
    match configuration := file.configuration:
        case BaseRun():
            run = with_run_flags(configuration, flags)
            profile = overrides.profile_of(flags)
            with file.blaming(run):
                apply_run(Api.from_settings(project), run, profile, file.path, flags)
        case Fleet():
            fleet = with_fleet_flags(configuration, flags)
            with file.blaming(fleet):
                is_ready = apply_fleet(Api.from_settings(project), fleet, file.folder, flags)
            sys.exit(is_ready is False)
        case Volume():
            refuse_run_flags(besides=())
            volume = configuration.model_copy(update={"name": flags["name"] or configuration.name})
            with file.blaming(volume):
                data = volume.model_dump(mode="json")
                apply_volume(
                    Api.from_settings(project), data, yes=flags["yes"], detach=flags["detach"]
                )
