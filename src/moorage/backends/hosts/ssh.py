"""A host over SSH: the agent is the command of one session."""

import asyncio
import contextlib
import functools
import importlib.resources
import shlex
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from moorage.agent.protocol import MAX_FRAME_BYTES
from moorage.backends.executor import Executor, SshLogin, Unreachable
from moorage.backends.hosts.bundle import PYTHON_OPTIONS, Bundle
from moorage.backends.hosts.connection import Connection, open_connection
from moorage.backends.hosts.dialing import Dial
from moorage.backends.hosts.executor import HostExecutor
from moorage.backends.hosts.ssh_forwarding import forward
from moorage.backends.hosts.ssh_library import asyncssh
from moorage.backends.hosts.ssh_login import Hop, broken_link, log_in
from moorage.backends.relay import Relays

_SETUP_TIMEOUT_SECONDS = 30
_STDERR_TAIL_BYTES = 4096
_STRAGGLER_SECONDS = 1
_QUOTE_CHARACTERS = 300

# Every login shell understands this. The rest is for `sh`, and goes to its input.
_COMMAND = "exec /bin/sh"
_STATUS_MARK = b"moorage setup: "
_PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(16, 7, -1)), "python")
_VERSION_CHECK = (
    "import sys; v = sys.version_info[:2]; sys.stdout.write('%d.%d' % v); sys.exit(v < (3, 8))"
)
# The braces make `sh` read all of this before it runs any, which leaves the input to Python.
_SCRIPT = """{{
printf '\\nmoorage setup: \\n' >&2
status=no-python
for python in {pythons}; do
  if version=$("$python" -E -S -c {version_check} 2>/dev/null </dev/null); then
    exec "$python" {arguments}
  fi
  case $status:$version in no-python:[0-9]*) status="old-python $version" ;; esac
done
echo "moorage setup: $status"
exit
}}
"""

_SETUP_FAULTS = {
    "no-python": "has no Python on the PATH of {user}. Install Python 3.8 or later.",
    "old-python": "has only Python {detail} on the PATH of {user}. Install Python 3.8 or later.",
    "full": "has no room in the home of {user}. Free some space for {root}.",
    "unwritable": ("won't let {user} write to {root} ({detail}). Give that user a writable home."),
    "no-shell": (
        "does not run the commands of {user}. Check that the user has a login shell, and no"
        " forced command or expired password."
    ),
    "stuck": (
        f"did not start the agent within {_SETUP_TIMEOUT_SECONDS}s. Check that the home of"
        " {user} responds, and that their shell's startup files wait for nothing."
    ),
}


class Agent(NamedTuple):
    connection: Connection
    dial: Dial
    host_keys: tuple[str, ...]


@contextlib.asynccontextmanager
async def connect_ssh(
    route: Sequence[SshLogin], installation_id: str, epoch: int = 0
) -> AsyncIterator[Executor]:
    """The last host of `route`. Its jobs go on after the block ends."""
    async with open_agent(route, installation_id, epoch, "--per-machine") as agent:
        yield HostExecutor(*agent)


@contextlib.asynccontextmanager
async def open_agent(
    route: Sequence[SshLogin], installation_id: str, epoch: int, role: str, parent: str = "~"
) -> AsyncIterator[Agent]:
    """Start an agent on the last host of `route`, with the option `role`, and below `parent`."""
    root = f"{parent}/.moorage-agent"
    async with contextlib.AsyncExitStack() as stack:
        hops: list[Hop] = []
        for login in route:
            via = hops[-1] if hops else None
            is_jump = len(hops) + 1 < len(route)
            hops.append(await stack.enter_async_context(log_in(login, via, is_jump=is_jump)))
        host = hops[-1]
        session = _Session(host.name, root)
        await _start_agent(host, route[-1].user, session, _script(root, installation_id, role))
        try:
            connection = await stack.enter_async_context(
                open_connection(session.output, session, host.name, epoch)
            )
        except Unreachable:
            if session.has_failed:
                raise session.explain_failure() from None
            raise
        relays = await stack.enter_async_context(contextlib.aclosing(Relays()))
        yield Agent(
            connection,
            lambda address, port: relays.open(forward(host, address, port)),
            tuple(hop.host_key for hop in hops),
        )


class _Session(asyncssh.SSHClientSession[bytes]):
    """The streams of the remote command. Of its errors only the end is kept."""

    def __init__(self, host: str, root: str) -> None:
        self.root = root
        self.output = asyncio.StreamReader(limit=MAX_FRAME_BYTES)
        self._host = host
        self._errors = b""
        self._reached_sh = False
        self._has_ended = False

    @property
    def has_failed(self) -> bool:
        """Our script ran, and is over although the link holds."""
        return self._reached_sh and self._has_ended and not self.output.exception()

    def explain_failure(self) -> Unreachable:
        # A traceback's last line is its cause, and does not vary as the lines before it may.
        last_line = self._errors.strip().rpartition(b"\n")[2]
        cause = f" ({_quote(last_line)})" if last_line else ""
        return Unreachable(
            f"The agent on {self._host} failed to start{cause}. Check the host's Python, or"
            f" delete {self.root}/*.pyz there to have the agent sent again."
        )

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # The reader is about to learn the cause.
            self._channel.write(data)

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype == asyncssh.EXTENDED_DATA_STDERR:
            _, mark, errors = (self._errors + data).rpartition(_STATUS_MARK)
            self._reached_sh |= bool(mark)
            self._errors = errors[-_STDERR_TAIL_BYTES:]
        elif not self._has_ended:
            self.output.feed_data(data)

    def exit_status_received(self, status: int) -> None:
        # No end of file comes while something that the login left running holds the streams.
        asyncio.get_running_loop().call_later(_STRAGGLER_SECONDS, self.connection_lost, None)

    def exit_signal_received(self, signal: str, core_dumped: bool, msg: str, lang: str) -> None:
        self.exit_status_received(-1)

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return False

    def connection_lost(self, exc: Exception | None) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        if exc:
            self.output.set_exception(broken_link(self._host))
        else:
            self.output.feed_eof()


async def _start_agent(host: Hop, user: str, session: _Session, script: bytes) -> None:
    try:
        async with asyncio.timeout(_SETUP_TIMEOUT_SECONDS):
            await host.connection.create_session(lambda: session, _COMMAND, encoding=None)
            session.write(script)
            status, detail = await _read_status(session.output)
            if status == "send":
                zipapp = await asyncio.to_thread(_zipapp)
                session.write(b"%d\n%b" % (len(zipapp), zipapp))
                status, detail = await _read_status(session.output)
    except TimeoutError:
        status, detail = "stuck", ""
    except (asyncssh.Error, OSError, EOFError, asyncio.LimitOverrunError):
        if host.connection.is_closed():
            raise broken_link(host.name) from None
        if session.has_failed:
            raise session.explain_failure() from None
        status, detail = "no-shell", ""
    if status != "ready":
        fault = _SETUP_FAULTS.get(status, _SETUP_FAULTS["no-shell"])
        fault = fault.format(user=f'user "{user}"', detail=detail, root=session.root)
        raise Unreachable(f"Host {host.name} {fault}")


async def _read_status(output: asyncio.StreamReader) -> tuple[str, str]:
    await output.readuntil(_STATUS_MARK)  # This skips whatever the login shell prints first.
    status, _, detail = _quote(await output.readuntil(b"\n")).partition(" ")
    return status, detail


def _quote(said: bytes) -> str:
    """A host's words, made fit for a user's terminal."""
    return "".join(filter(str.isprintable, said.decode(errors="replace")))[:_QUOTE_CHARACTERS]


@functools.cache
def _script(root: str, installation_id: str, role: str) -> bytes:
    ours = (root, _bundle().file_name, installation_id, role)
    installer = (importlib.resources.files(__package__) / "ssh_installer.py").read_text()
    arguments = (*PYTHON_OPTIONS, "-c", installer, *ours, *PYTHON_OPTIONS)
    return _SCRIPT.format(
        pythons=" ".join(_PYTHONS),
        version_check=shlex.quote(_VERSION_CHECK),
        arguments=shlex.join(arguments),
    ).encode()


@functools.cache
def _bundle() -> Bundle:
    return Bundle.of_agent()


@functools.cache
def _zipapp() -> bytes:
    return _bundle().build()
