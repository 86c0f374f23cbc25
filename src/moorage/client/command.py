"""Running one more command inside a running job."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from moorage.client.api import Api
from moorage.client.channel import Channel, JobRef
from moorage.client.threads import in_background
from moorage.wire.sessions import CHUNK_BYTES, Kind, Start, Terminal


class Chunk(NamedTuple):
    data: bytes
    is_error: bool
    """From standard error. With a terminal there is only one stream."""


class Completed(NamedTuple):
    exit_status: int
    stdout: bytes
    stderr: bytes


class Command:
    """It runs as the job's user, in the job's working directory, with the job's variables.

    Without arguments it is the job's shell. One thread may write while another reads the output.
    Closing it hangs up on it.
    """

    def __init__(
        self,
        api: Api,
        job: JobRef,
        arguments: Sequence[str] = (),
        *,
        env: Mapping[str, str] | None = None,
        terminal: Terminal | None = None,
    ) -> None:
        start = Start(command=list(arguments), env=dict(env or {}), terminal=terminal)
        self._exit_status: int | None = None
        self._channel = Channel(api, "exec", job)
        try:
            self._channel.send(Kind.START, json.dumps(start).encode())
            self._channel.receive()
        except BaseException:
            self.close()
            raise

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            self._channel.send(Kind.DATA, data[start : start + CHUNK_BYTES])

    def close_input(self) -> None:
        self._channel.send(Kind.END)

    def resize(self, columns: int, rows: int) -> None:
        self._channel.send(Kind.RESIZE, json.dumps([columns, rows]).encode())

    def output(self) -> Iterator[Chunk]:
        while self._exit_status is None:
            kind, body = self._channel.receive()
            if kind == Kind.EXIT:
                self._exit_status = int(body)
            elif kind in (Kind.DATA, Kind.ERROR_DATA):
                yield Chunk(body, kind == Kind.ERROR_DATA)

    def wait(self) -> int:
        """Its exit status as a shell reports it. Output that was not read is dropped."""
        for _ in self.output():
            pass
        assert self._exit_status is not None
        return self._exit_status

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run_command(
    api: Api,
    job: JobRef,
    arguments: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
) -> Completed:
    """Run it to its end, with `given` as its input."""
    with Command(api, job, arguments, env=env) as command:

        def feed() -> None:
            command.write(given)
            command.close_input()

        in_background(feed)
        chunks = list(command.output())
        stdout = b"".join(chunk.data for chunk in chunks if not chunk.is_error)
        stderr = b"".join(chunk.data for chunk in chunks if chunk.is_error)
        return Completed(command.wait(), stdout, stderr)
