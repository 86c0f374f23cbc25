"""`moorage apply`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from moorage.cli import options, overrides
from moorage.cli.apply_fleet import apply_fleet, refuse_run_flags, with_fleet_flags
from moorage.cli.apply_run import apply_run, with_run_flags
from moorage.cli.forwarded import port_options
from moorage.cli.offer import listing_options
from moorage.cli.validate import file_option, warn
from moorage.cli.volume import apply_volume
from moorage.client.api import Api
from moorage.client.errors import Refused
from moorage.spec.base import Model
from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document, read_document
from moorage.spec.errors import Problem
from moorage.spec.fleet import Fleet
from moorage.spec.runs import BaseRun
from moorage.spec.submission import warnings
from moorage.spec.volume import Volume


@click.command()
@file_option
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
def apply(path: str, project: str | None, **flags: Any) -> None:
    """Plan a configuration, submit it and stream its output.

    ARGS replace ${{ run.args }} in its commands. Exits with 0 if the run ends done, or if every
    host of the fleet is ready, else with 1.
    """
    if path == "-" and not flags["yes"]:
        raise click.UsageError("With -f -, standard input can't answer questions too. Pass -y.")
    named = [word for word in flags["arguments"][:1] if word.endswith((".yml", ".yaml"))]
    if named and path != "-" and not Path(path).exists():
        raise click.UsageError(f"There is no {path}. Did you mean -f {named[0]}?")
    document = read_document(path)
    configuration = parse_configuration(document)
    warn(document, warnings(configuration))
    folder = Path.cwd() if path == "-" else Path(path).absolute().parent
    match configuration:
        case BaseRun():
            run = with_run_flags(configuration, flags)
            profile = overrides.profile_of(flags)
            with _blaming(document, configuration, run):
                apply_run(Api.from_settings(project), run, profile, path, flags)
        case Fleet():
            fleet = with_fleet_flags(configuration, flags)
            with _blaming(document, configuration, fleet):
                apply_fleet(Api.from_settings(project), fleet, folder, flags)
        case Volume():
            refuse_run_flags(besides=())
            volume = configuration.model_copy(update={"name": flags["name"] or configuration.name})
            with _blaming(document, configuration, volume):
                data = volume.model_dump(mode="json")
                apply_volume(
                    Api.from_settings(project), data, yes=flags["yes"], detach=flags["detach"]
                )
        case _:
            message = f'"{configuration.type}" is not supported yet'
            raise document.error([Problem(("type",), message)])


@contextmanager
def _blaming(document: Document, written: Model, final: Model) -> Iterator[None]:
    """Say where each field that is refused was set, whether we or the server refused it."""
    try:
        yield
    except Refused as error:
        if not error.problems:
            raise
        problems = [Problem(tuple(found["path"]), found["message"]) for found in error.problems]
        overridden = {field for field, value in final if value != getattr(written, field)}
        in_file = [
            p for p in problems if not p.path or p.path[0] in document.data.keys() - overridden
        ]
        lines = [
            *str(document.error(in_file)).splitlines(),
            *(p.describe("flags or profile") for p in problems if p not in in_file),
        ]
        sys.exit("\n".join(lines))
