"""One SSH connection after its login: its channels, and its end."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from moorage.backends.exec import Process, Terminal
from moorage.backends.hosts.ssh_library import asyncssh
from moorage.backends.relay import CHUNK_BYTES
from moorage.control.errors import Refused
from moorage.server.pumps import first_of, splice
from moorage.server.ssh import logs_ws
from moorage.server.ssh.files import JobFiles
from moorage.server.ssh.sftp import JobSftp
from moorage.server.visits import Visit
from moorage.spec.errors import show

Reader = asyncssh.SSHReader[bytes]
Writer = asyncssh.SSHWriter[bytes]

_OWN_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
_FAILED = 255
_LAST_WORDS_SECONDS = 1
# A channel that the client has closed may still hold data for the job.
_DELIVERY_SECONDS = 60
# dstack's client asks for the output only once its tunnel is up, when the job may be over.
_OUTPUT_SECONDS = 30


class Guest:
    connection: asyncssh.SSHServerConnection

    def __init__(self) -> None:
        self._outcome: Visit | str = "You have not logged in."
        self._is_dstacks_tunnel = False
        self._output_readers: set[asyncio.Task[Any] | None] = set()
        self._files: list[JobFiles] = []

    def admit(self, outcome: Visit | str, *, is_dstacks_tunnel: bool) -> None:
        """A sentence in place of a visit is what each channel is answered with."""
        self._outcome = outcome
        self._is_dstacks_tunnel = is_dstacks_tunnel

    async def attend(self) -> None:
        reason = "The server is stopping."
        barred = () if isinstance(self._outcome, str) else (_until_barred(self._outcome),)
        try:
            reason = await first_of(*barred, self._until_over(), self._until_closed())
        finally:
            self.connection.disconnect(asyncssh.DISC_BY_APPLICATION, reason)
            for files in self._files:
                await files.close()

    async def _until_over(self) -> str:
        reason = self._outcome if isinstance(self._outcome, str) else await self._outcome.stay()
        await asyncio.sleep(_OUTPUT_SECONDS if self._is_dstacks_tunnel else _LAST_WORDS_SECONDS)
        if readers := set(filter(None, self._output_readers)):
            await asyncio.wait(readers)
        return reason

    async def _until_closed(self) -> str:
        await self.connection.wait_closed()
        return ""

    @property
    def _visit(self) -> Visit:
        if isinstance(self._outcome, str):
            raise Refused(self._outcome)
        return self._outcome

    async def session(self, stdin: Reader, stdout: Writer, stderr: Writer) -> None:
        channel = stdout.channel
        assert isinstance(channel, asyncssh.SSHServerChannel)
        try:
            await first_of(self._run(channel, stdin, stdout, stderr), channel.wait_closed())
        except (asyncssh.Error, OSError):
            channel.close()
        except Refused as error:
            _fail(channel, str(error))

    async def _run(
        self, channel: asyncssh.SSHServerChannel[bytes], stdin: Reader, out: Writer, err: Writer
    ) -> None:
        visit, line, kind = self._visit, channel.get_command(), channel.get_terminal_type()
        if subsystem := channel.get_subsystem():
            raise Refused(f"There is no subsystem {show(subsystem)}.")
        terminal = (
            None if kind is None else Terminal(kind, *_size(*channel.get_terminal_size()[:2]))
        )
        # As under sshd, tools find themselves at home. A person wants to be where the work is.
        is_person = line is None and terminal is not None
        command = visit.shell(*(() if line is None else ("-c", line)), at_home=not is_person)
        async with visit.exec(command, channel.get_environment(), terminal) as process:
            status = await first_of(_pass_out(process, out, err), _pass_in(stdin, process))
        channel.exit(status)

    def files(self, channel: asyncssh.SSHServerChannel[bytes]) -> JobSftp:
        self._files = [each for each in self._files if not each.is_closed]
        self._files.append(files := JobFiles(lambda: self._visit))
        if isinstance(self._outcome, str):
            _fail(channel, self._outcome)
        return JobSftp(channel, files)

    async def forward(self, host: str, port: int) -> asyncssh.SSHTCPSession[bytes]:
        if host.lower() not in _OWN_NAMES or not 0 < port < 65536:
            reason = f"Moorage forwards only to the job's own localhost, not to {show(host)}."
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, reason)
        try:
            visit = self._visit
            if self._is_dstacks_tunnel and port == logs_ws.PORT:
                return _streams(lambda reader, writer: self._send_output(visit, reader, writer))
            job = await visit.connect(port)
        except Refused as error:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, str(error)) from None
        return _streams(lambda reader, writer: _splice(job, reader, writer))

    async def _send_output(self, visit: Visit, reader: Reader, writer: Writer) -> None:
        self._output_readers.add(task := asyncio.current_task())
        try:
            await logs_ws.serve(visit, reader, writer)
        finally:
            self._output_readers.discard(task)


def _streams(
    handle: Callable[[Reader, Writer], Coroutine[Any, Any, None]],
) -> asyncssh.SSHTCPSession[bytes]:
    """AsyncSSH takes a handler in place of a session only when the answer needs no waiting."""

    async def after_close(writer: Writer) -> None:
        await writer.wait_closed()
        await asyncio.sleep(_DELIVERY_SECONDS)

    async def handle_and_close(reader: Reader, writer: Writer) -> None:
        try:
            with suppress(asyncssh.Error, OSError):
                await first_of(handle(reader, writer), after_close(writer))
        finally:
            writer.close()

    return asyncssh.stream.SSHTCPStreamSession(handle_and_close)


async def _splice(job: socket.socket, reader: Reader, writer: Writer) -> None:
    with job:
        await splice(job, _Channel(reader, writer))


async def _pass_out(process: Process, stdout: Writer, stderr: Writer) -> int:
    async for chunk in process.output():
        stream = stderr if chunk.is_error else stdout
        stream.write(chunk.data)
        await stream.drain()
    return await process.wait()


async def _pass_in(stdin: Reader, process: Process) -> int:
    """It never returns: the command decides when the session ends."""
    while True:
        try:
            if not (data := await stdin.read(CHUNK_BYTES)):
                await process.close_input()
                return await asyncio.Future[int]()
            await process.write(data)
        except asyncssh.TerminalSizeChanged as size:
            await process.resize(*_size(size.width, size.height))
        except (asyncssh.BreakReceived, asyncssh.SignalReceived):
            pass


def _size(columns: int, rows: int) -> tuple[int, int]:
    return min(columns, 65535) or 80, min(rows, 65535) or 24


async def _until_barred(visit: Visit) -> str:
    await visit.record("SSH")
    return await visit.until_barred()


def _fail(channel: asyncssh.SSHServerChannel[bytes], reason: str) -> None:
    ending = "\n" if channel.get_terminal_type() is None else "\r\n"
    with suppress(OSError):
        channel.write_stderr((reason + ending).encode())
        channel.exit(_FAILED)


class _Channel:
    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer

    async def receive(self) -> bytes:
        try:
            return await self._reader.read(CHUNK_BYTES)
        except asyncssh.Error as error:
            raise ConnectionResetError from error

    async def send(self, data: bytes) -> None:
        try:
            self._writer.write(data)
            await self._writer.drain()
        except asyncssh.Error as error:
            raise ConnectionResetError from error

    def end_sending(self) -> None:
        self._writer.write_eof()
