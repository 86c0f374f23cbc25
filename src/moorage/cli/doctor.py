"""`moorage doctor`."""

import shlex
import shutil
import stat
import sys
from collections.abc import Iterator

import click

from moorage import __version__
from moorage.cli import options, text
from moorage.client.api import Api
from moorage.client.errors import ClientError, NotFound, Refused, ServerUnreachable
from moorage.wire.doctor import Finding, Level
from moorage.wire.home import Home

_TOOLS = {"git": "`repos`", "ssh": "`ssh RUN` and editors"}
_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red"}
_REMEDIES = {
    ServerUnreachable: "Check the server's URL, and that it is running: moorage project list",
    NotFound: "Choose another with --project.",
    Refused: "Get a valid token, and save it: moorage project add",
}


@click.command()
@options.as_json
@options.project
def doctor(as_json: bool, project: str | None) -> None:
    """Check this client, the server and each backend. Exits with 1 if something has failed."""
    findings = [*_of_client(Home()), *_of_server(project)]
    if as_json:
        click.echo(text.as_json({"findings": findings}))
    else:
        click.echo("\n".join(map(_describe, findings)))
    sys.exit(any(each["level"] == "failure" for each in findings))


def _describe(finding: Finding) -> str:
    level = click.style(f"{finding['level']:7}", fg=_COLOURS[finding["level"]])
    lines = [f"{level}  " + text.printable(f"{finding['subject']}: {finding['message']}")]
    if finding["remedy"]:
        lines.append(" " * 9 + text.printable(finding["remedy"]))
    return "\n".join(lines)


def _finding(subject: str, level: Level, message: str, remedy: str | None = None) -> Finding:
    return {"subject": subject, "level": level, "message": message, "remedy": remedy}


def _of_client(home: Home) -> Iterator[Finding]:
    yield _finding("client", "ok", f"Moorage {__version__}, with its files in {home.path}.")
    for tool, purpose in _TOOLS.items():
        if not shutil.which(tool):
            yield _finding(
                "client", "warning", f"There is no {tool}.", f"Install it, for {purpose}."
            )
    file = home.client_settings
    if file.exists() and file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        remedy = f"chmod 600 {shlex.quote(str(file))}"
        yield _finding("client", "warning", f"Others may read the tokens in {file}.", remedy)


def _of_server(project: str | None) -> Iterator[Finding]:
    try:
        api = Api.from_settings(project)
        version = api.server_version()
        message = f"Moorage {version} at {api.connection.url} accepts the token."
        if version == __version__:
            yield _finding("server", "ok", message)
        else:
            remedy = "This client is another version. Upgrade the older, and restart a server."
            yield _finding("server", "warning", message, remedy)
        yield from api.check_up()
    except ClientError as error:
        remedy = _REMEDIES.get(type(error), "Mend that, and run this again.")
        yield _finding("server", "failure", str(error), remedy)
