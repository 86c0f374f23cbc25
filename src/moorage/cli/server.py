"""`moorage server`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from moorage.cli import backups, options, text
from moorage.client.embedded import stop_server, turn_to_start
from moorage.wire.home import Home

_LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)


def _token(context: click.Context, option: click.Parameter, token: str | None) -> str | None:
    if token is not None and not (token and all("!" <= character <= "~" for character in token)):
        raise click.BadParameter("expected printable ASCII without spaces")
    return token


@click.group(invoke_without_command=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "-p", "--port", type=click.IntRange(0, 65535), default=3000, help="3000 if unset; 0 for any."
)
@click.option(
    "--ssh-port",
    type=click.IntRange(0, 65535),
    default=0,
    help="For SSH into runs. If unset, the last one or any free one.",
)
@click.option(
    "--console-port",
    type=click.IntRange(0, 65535),
    default=0,
    help="For the web console. If unset, the last one or any free one.",
)
@click.option(
    "--token",
    envvar="MOORAGE_SERVER_TOKEN",
    show_envvar=True,
    callback=_token,
    help="The admin's token. If unset, the last one is kept or one is made up.",
)
@click.option("--local", is_flag=True, help="Run admins' jobs on this machine, as this user.")
@click.option(
    "--tls-cert",
    type=click.Path(path_type=Path, readable=False),
    envvar="MOORAGE_SERVER_TLS_CERT",
    show_envvar=True,
    help="Serve HTTPS, with the certificate and its chain in this PEM file.",
)
@click.option(
    "--tls-key",
    type=click.Path(path_type=Path, readable=False),
    envvar="MOORAGE_SERVER_TLS_KEY",
    show_envvar=True,
    help="Its private key, unless that is in the same file.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    envvar="MOORAGE_SERVER_LOG_FORMAT",
    show_envvar=True,
    help="text if unset.",
)
@click.option("-l", "--log-level", type=_LEVELS, default="info", help="info if unset.")
@click.option("-d", "--debug", is_flag=True, help="The same as --log-level debug.")
# dstack's server asks a question that these answer. Ours asks none.
@click.option("-y", "--yes", "-n", "--no", is_flag=True, hidden=True, expose_value=False)
@click.pass_context
def server(
    context: click.Context,
    host: str,
    port: int,
    ssh_port: int,
    console_port: int,
    token: str | None,
    local: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    log_format: str,
    log_level: str,
    debug: bool,
) -> None:
    """Run a server in the foreground. Without one, commands start an embedded one."""
    if context.invoked_subcommand:
        return
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    from moorage.server.log_format import set_up_logging
    from moorage.server.main import Whereabouts, serve
    from moorage.server.settings import Settings
    from moorage.server.tls import load_tls

    set_up_logging(as_json=log_format == "json")
    logger = logging.getLogger("moorage")
    logger.setLevel("DEBUG" if debug else log_level.upper())
    say = logger.info if log_format == "json" else click.echo
    home = Home()
    with _reporting(as_json=log_format == "json"), ExitStack() as starting:
        tls = load_tls(tls_cert, tls_key or tls_cert) if tls_cert else None
        starting.enter_context(turn_to_start(home))
        if (running := home.find_server()) and running.is_embedded:
            stop_server(home)
            say("Taking over from the embedded server.")

        def announce(where: Whereabouts) -> None:
            starting.close()
            say(f"Moorage is serving at {where.url}. The admin's token is in {home.token}.")
            say(f"The console is at {where.console_url}. `moorage ui` opens it, signed in.")
            say(f"SSH into runs comes in on port {where.ssh_port}.")
            if not local:
                say("No job runs on this machine, since --local was not given.")

        def announce_standby(url: str) -> None:
            starting.close()
            say(f"Another server is active. This one stands by at {url}.")

        settings = Settings(
            home,
            host,
            port,
            token,
            has_local_fleet=local,
            ssh_port=ssh_port,
            console_port=console_port,
            database_url=backups.database_url(),
            tls=tls,
        )
        serve(settings, announce, announce_standby)


@contextmanager
def _reporting(*, as_json: bool) -> Iterator[None]:
    from moorage.server.errors import StartupError

    try:
        yield
    except StartupError as error:
        if not as_json:
            raise click.ClickException(str(error)) from None
        logging.getLogger("moorage").error("%s", error)
        sys.exit(1)


server.add_command(backups.backup)
server.add_command(backups.restore)


@server.command()
def stop() -> None:
    """Stop the server on this machine. Its jobs go on, and the next server adopts them."""
    click.echo("Stopped the server." if stop_server(Home()) else "No server is running.")


@server.command()
@options.as_json
def status(as_json: bool) -> None:
    """Say where the server on this machine listens. Exits with 1 if there is none."""
    home = Home()
    if (address := home.find_server()) is None:
        sys.exit("No server is running.")
    if as_json:
        click.echo(text.as_json({**address._asdict(), "token_file": str(home.token)}))
    else:
        kind = "embedded server" if address.is_embedded else "server"
        kind = "standby server" if address.is_standby else kind
        click.echo(f"The {kind} is at {address.url} (process {address.pid}).")
        click.echo(f"The admin's token is in {home.token}.")
