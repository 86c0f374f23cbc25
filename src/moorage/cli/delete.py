"""`moorage delete`."""

import click
from click.core import ParameterSource

from moorage.cli import options
from moorage.cli.apply_file import supported
from moorage.cli.fleet import delete_fleet
from moorage.cli.validate import file_option
from moorage.cli.volume import delete_volume
from moorage.client.api import Api
from moorage.spec.configuration import parse_configuration
from moorage.spec.document import read_document
from moorage.spec.errors import Problem
from moorage.spec.fleet import Fleet
from moorage.spec.runs import BaseRun


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@file_option
@options.yes
@options.project
@click.pass_context
def delete(
    context: click.Context, name: str | None, path: str, yes: bool, project: str | None
) -> None:
    """Delete a finished run and its output, or what a file describes."""
    if name and context.get_parameter_source("path") is ParameterSource.COMMANDLINE:
        raise click.UsageError("Give either RUN or -f.")
    if name is None:
        document = read_document(path)
        configuration = supported(document, parse_configuration(document))
        if (name := configuration.name) is None:
            raise document.error([Problem(("name",), "is needed to know what to delete")])
        if not isinstance(configuration, BaseRun):
            command = delete_fleet if isinstance(configuration, Fleet) else delete_volume
            context.invoke(command, name=name, yes=yes, project=project)
            return
    api = Api.from_settings(project)
    api.get_run(name)
    if yes or options.confirm(f'Delete run "{name}" and its output?'):
        api.delete_run(name)
        click.echo(f'Deleted run "{name}".')
