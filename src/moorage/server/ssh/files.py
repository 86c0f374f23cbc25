"""A job's files, through nothing but its shell and the tools that busybox has."""

import asyncio
import os
import posixpath
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from errno import EIO, ENOENT, errorcode
from importlib.resources import files

from moorage.backends.exec import Chunk, Process
from moorage.backends.executor import Unreachable
from moorage.control.errors import Refused
from moorage.server.visits import Visit

_SCRIPT = files(__package__).joinpath("files.sh").read_text()
_ERRNOS = {os.strerror(number).lower(): number for number in errorcode}
_MOST_PIPES = 64
_MOST_ANSWER_BYTES = 64 * 1024**2

_UNESCAPE = 'export LC_ALL=C; path=$(printf %b. "$1"); path=${path%.}\n'
# `dd` only seeks, in the file that it shares with `cat`.
_READ = f"""{_UNESCAPE}exec <"$path"
[ "$2" = 0 ] || dd bs=1 skip="$2" count=0 || exit
exec cat"""
_WRITE = f"""{_UNESCAPE}exec 1<>"$path"
[ "$2" = 0 ] || dd bs=1 seek="$2" count=0 conv=notrunc || exit
exec cat"""
_APPEND = f'{_UNESCAPE}exec cat >>"$path"'


def failure(output: bytes) -> OSError:
    """Tools end their complaint with the C library's words, which give the number back."""
    words = output.decode(errors="replace").strip().rpartition(": ")[2]
    if words in ("Directory nonexistent", "nonexistent directory"):  # Shells have their own.
        words = os.strerror(ENOENT)
    return OSError(_ERRNOS.get(words.lower(), EIO), words or "It failed without a word")


@contextmanager
def _as_io_error() -> Iterator[None]:
    try:
        yield
    except (Refused, Unreachable) as error:
        raise OSError(EIO, str(error)) from None


class Pipe:
    """A script in the job. A task of its own holds it, so pipes may end in any order."""

    def __init__(self, visit: Visit, script: str, arguments: Sequence[str]) -> None:
        self._opened: asyncio.Future[Process] = asyncio.Future()
        self._output: AsyncIterator[Chunk] | None = None
        self._complaint = b""
        self._task = asyncio.create_task(self._hold(visit, ("sh", "-c", script, "sh", *arguments)))

    @property
    def is_closed(self) -> bool:
        return self._task.done()

    async def write(self, data: bytes) -> None:
        with _as_io_error():
            await (await self._opened).write(data)

    async def read(self) -> bytes:
        """Empty once the script has ended well."""
        process = await self._opened
        self._output = self._output or process.output()
        with _as_io_error():
            while chunk := await anext(self._output, None):
                if not chunk.is_error:
                    return chunk.data
                self._complaint = (self._complaint + chunk.data)[-1000:]
            if await process.wait():
                raise failure(self._complaint)
        return b""

    async def finish(self) -> None:
        """End its input, and raise if it then fails."""
        try:
            with _as_io_error():
                await (await self._opened).close_input()
            await self.read()
        finally:
            await self.close()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _hold(self, visit: Visit, command: Sequence[str]) -> None:
        reason = "The session has ended."
        try:
            async with visit.exec(command) as process:
                self._opened.set_result(process)
                await asyncio.Future()
        except Refused as error:
            reason = str(error)
        finally:
            if not self._opened.done():
                self._opened.set_exception(OSError(EIO, reason))


class JobFiles:
    """One shell answers every question, and contents stream. All failures are `OSError`."""

    def __init__(self, visit: Callable[[], Visit]) -> None:
        self.is_closed = False
        self._visit = visit
        self._pipes: list[Pipe] = []
        self._shell: Pipe | None = None
        self._home: bytes | None = None
        self._umask: int | None = None

    async def ask(self, verb: str, *arguments: bytes) -> bytes:
        """`files.sh` has the verbs. Only the first two arguments may be paths."""
        if any(b"\0" in argument for argument in arguments):
            raise failure(b"Invalid argument")
        self._shell = self._shell or self._open(_SCRIPT)
        escaped = (each.replace(b"\\", b"\\\\").replace(b"\n", b"\\n") for each in arguments)
        lines = [verb.encode(), *escaped, b"", b"", b""][:4]
        await self._shell.write(b"\n".join(lines) + b"\n")
        answer, ends = bytearray(), 0
        while ends < 2:
            if not (data := await self._shell.read()) or len(answer) > _MOST_ANSWER_BYTES:
                await self.close()
                raise failure(b"The shell in the job has ended, or says too much")
            answer += data
            ends += data.count(0)
        output, status, _ = bytes(answer).split(b"\0", 2)
        if status != b"0":
            raise failure(output)
        return output.removesuffix(b"\n")

    async def locate(self, path: bytes) -> bytes:
        """As an absolute path, which no tool takes for an option."""
        self._home = self._home or await self.ask("home")
        return posixpath.join(self._home, b"." + path[1:] if path[:2] in (b"~", b"~/") else path)

    async def masked(self, mode: int) -> bytes:
        if self._umask is None:
            self._umask = int(await self.ask("umask"), 8)
        return b"%o" % (mode & 0o7777 & ~self._umask)

    def reader(self, path: bytes, offset: int) -> Pipe:
        return self._open(_READ, *_printed(path, offset))

    def writer(self, path: bytes, offset: int | None) -> Pipe:
        """Without an offset, it appends."""
        return self._open(_APPEND if offset is None else _WRITE, *_printed(path, offset or 0))

    async def close(self) -> None:
        self.is_closed = True
        for pipe in self._pipes:
            await pipe.close()

    def _open(self, script: str, *arguments: str) -> Pipe:
        self._pipes = [pipe for pipe in self._pipes if not pipe.is_closed]
        if self.is_closed or len(self._pipes) >= _MOST_PIPES:
            raise failure(b"Too many open files")
        with _as_io_error():
            self._pipes.append(Pipe(self._visit(), script, arguments))
        return self._pipes[-1]


def _printed(path: bytes, offset: int) -> tuple[str, str]:
    """A path need not be UTF-8, but an argument must: `_UNESCAPE` turns it back."""
    return "".join(f"\\0{byte:03o}" for byte in path), str(offset)
