"""Commands that check files and need no server."""

import json
from collections.abc import Iterable

import click
import yaml

from moorage.spec.configuration import parse_configuration
from moorage.spec.document import Document, read_document
from moorage.spec.errors import Problem
from moorage.spec.schema import json_schema
from moorage.spec.submission import submission_problems, warnings

file_option = click.option(
    "-f",
    "--file",
    "path",
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    default=".dstack.yml",
    show_default=True,
    help="The configuration, or - for standard input.",
)


def warn(document: Document, doubts: Iterable[Problem]) -> None:
    for doubt in document.locate([*document.warnings, *doubts]):
        click.echo(f"warning: {doubt.describe(document.source)}", err=True)


@click.command()
@file_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of YAML.")
def validate(path: str, as_json: bool) -> None:
    """Check a configuration, and print it in its expanded form."""
    document = read_document(path)
    configuration = parse_configuration(document)
    warn(document, [*submission_problems(configuration), *warnings(configuration)])

    expanded = configuration.model_dump(mode="json")
    if as_json:
        click.echo(json.dumps(expanded, indent=2))
    else:
        click.echo(yaml.safe_dump(expanded, sort_keys=False, allow_unicode=True), nl=False)


@click.command()
def schema() -> None:
    """Print a JSON Schema of the configuration format, for editors."""
    click.echo(json.dumps(json_schema(), indent=2))
