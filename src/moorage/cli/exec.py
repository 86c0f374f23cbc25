"""`moorage exec`."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import click

from moorage.cli import options
from moorage.client.api import Api
from moorage.client.channel import JobRef
from moorage.client.command import Command
from moorage.client.errors import ClientError
from moorage.client.threads import in_background
from moorage.wire.sessions import CHUNK_BYTES, Terminal

_OUR_FAILURE = 255
_STDIN, _STDOUT, _STDERR = range(3)


@click.command()
@options.run_name
@click.argument("arguments", nargs=-1, metavar="[-- CMD]")
@options.job
@options.replica
@click.option(
    "-t/-T",
    "--tty/--no-tty",
    "has_terminal",
    default=None,
    help="Give it a terminal, or none. If unset, one where input and output are a terminal.",
)
@options.project
def exec(
    name: str,
    arguments: tuple[str, ...],
    job: int,
    replica: int | None,
    has_terminal: bool | None,
    project: str | None,
) -> None:
    """Open a shell in a running job, or run a command there.

    Exits with its status, or with 255 if it could not be run to its end.
    """
    if has_terminal is None:
        has_terminal = os.isatty(_STDIN) and os.isatty(_STDOUT)
    columns, rows = _size()
    terminal = Terminal(kind=os.environ.get("TERM") or "xterm", columns=columns, rows=rows)
    try:
        api, place = Api.from_settings(project), JobRef(name, job, replica)
        with (
            Command(api, place, arguments, terminal=terminal if has_terminal else None) as command,
            _as_its_terminal(command) if has_terminal else nullcontext(),
        ):
            in_background(lambda: _pass_in(command))
            for data, is_error in command.output():
                _write(_STDERR if is_error else _STDOUT, data)
            status = command.wait()
    except ClientError as error:
        click.echo(f"Error: {error}", err=True)
        status = _OUR_FAILURE
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    sys.exit(status)


@contextmanager
def _as_its_terminal(command: Command) -> Iterator[None]:
    signal.signal(signal.SIGWINCH, lambda *_: in_background(lambda: command.resize(*_size())))
    if not os.isatty(_STDIN):
        yield
        return
    before = termios.tcgetattr(_STDIN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # What has been typed ahead is kept.
    tty.setraw(_STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)


def _size() -> tuple[int, int]:
    for descriptor in (_STDOUT, _STDIN):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            return columns or 80, rows or 24
    return 80, 24


def _pass_in(command: Command) -> None:
    with suppress(OSError):
        # Another program may have made the descriptor non-blocking.
        while select.select([_STDIN], [], []) and (data := os.read(_STDIN, CHUNK_BYTES)):
            command.write(data)
    command.close_input()


def _write(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
