"""`moorage apply`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from moorage.cli import options, overrides
from moorage.cli.apply_run import apply_run, with_run_flags
from moorage.cli.offer import listing_options
from moorage.cli.validate import file_option, warn
from moorage.client.api import Api
from moorage.client.errors import Refused
from moorage.spec.base import Model
from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document, read_document
from moorage.spec.errors import Problem
from moorage.spec.runs import BaseRun
from moorage.spec.submission import warnings


@click.command()
@file_option
@options.yes
@click.option("-d", "--detach", is_flag=True, help="Leave once it is submitted.")
@click.option("--force", is_flag=True, help="Replace an active run even if nothing has changed.")
@options.verbose
@click.option("-n", "--name", metavar="NAME", help="Use this name, not the file's.")
@click.option("-e", "--env", multiple=True, metavar="K[=V]", help="Set a variable. Repeatable.")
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

    ARGS replace ${{ run.args }} in its commands. Exits with 0 if the run ends done, else with 1.
    """
    if path == "-" and not flags["yes"]:
        raise click.UsageError("With -f -, standard input can't answer questions too. Pass -y.")
    document = read_document(path)
    configuration = parse_configuration(document)
    warn(document, warnings(configuration))
    folder = Path.cwd() if path == "-" else Path(path).absolute().parent
    if not isinstance(configuration, BaseRun):
        message = f'"{configuration.type}" is not supported yet; only tasks run'
        raise document.error([Problem(("type",), message)])
    final = with_run_flags(configuration, flags)
    profile = overrides.profile_of(flags)
    with _blaming(document, configuration, final):
        apply_run(Api.from_settings(project), final, profile, path, folder, flags)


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
