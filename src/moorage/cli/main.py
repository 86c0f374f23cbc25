"""The `moorage` command."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from moorage import __version__
from moorage.client.errors import ClientError
from moorage.spec.errors import SpecError, did_you_mean, show

# Each module is loaded only when its command runs, which is what keeps `ps` fast.
_MODULES = {
    "apply": "apply",
    "attach": "attach",
    "completion": "completion",
    "cost": "cost",
    "delete": "delete",
    "doctor": "doctor",
    "event": "event",
    "exec": "exec",
    "fleet": "fleet",
    "logs": "logs",
    "member": "member",
    "metrics": "metrics",
    "offer": "offer",
    "project": "project",
    "ps": "ps",
    "queue": "queue",
    "retry": "sweeps",
    "run": "runs",
    "schema": "validate",
    "secret": "secret",
    "server": "server",
    "ssh-config": "ssh_config",
    "stop": "runs",
    "ui": "ui",
    "user": "user",
    "validate": "validate",
    "volume": "volume",
    "wait": "runs",
    "webhook": "webhook",
    "why": "runs",
}
_ALIASES = {"destroy": "delete"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = _ALIASES.get(cmd_name, cmd_name)
        if name not in _MODULES:
            return None
        module = import_module(f"moorage.cli.{_MODULES[name]}")
        command: click.Command = getattr(module, name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and args[0] not in _MODULES | _ALIASES:
            ctx.fail(f"No such command {show(args[0])}.{did_you_mean(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", message="moorage %(version)s")
def moorage() -> None:
    """Find room for GPU work, and run it."""


def main() -> None:
    # A closed stream's number would go to our first socket, which we would then take for it.
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    atexit.register(gc.freeze)  # Collecting all that was imported would only delay the exit.
    try:
        moorage(prog_name="moorage")
    except SpecError as error:
        sys.exit(str(error))
    except ClientError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
