"""The agent's entry point: answers requests on its standard streams until they close."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from .activity import note_request
from .containers.leftovers import Note, remove_leftovers
from .doorbell import call_supervisor
from .epochs import admit
from .forking import ChildFailed, in_child
from .identity import fingerprint
from .operations import FolderOperations, Operations
from .protocol import GREETING, MAX_FRAME_BYTES, BadFrame, Frame, encode_frame, read_frame
from .slurm.login import LoginOperations
from .slurm.member import run_member
from .spool import Spool, StateFolder
from .sweep import sweep

_SWEEP_INTERVAL_SECONDS = 3600
_CLEARING_INTERVAL_SECONDS = 60


def main(folder: str, *options: str) -> None:
    """The options are `--per-machine`, `--uv=PATH`, and `--slurm=CLUSTER` or `--allocation=ID`."""
    settings = dict(option.partition("=")[::2] for option in options)
    uv = settings.get("--uv", "uv")
    if "--allocation" in settings:
        _reset_signals()
        run_member(StateFolder(Path(folder)), settings["--allocation"])
        return
    if "--slurm" in settings:  # Clusters often share a home folder too.
        folder = os.path.join(folder, f"slurm-{settings['--slurm']}")
        os.makedirs(folder, mode=0o700, exist_ok=True)
    if "--per-machine" in settings:  # Hosts often share a home folder.
        os.makedirs(folder, mode=0o700, exist_ok=True)
        folder = os.path.join(folder, fingerprint())
        os.makedirs(folder, mode=0o700, exist_ok=True)
    os.chdir(folder)
    state = StateFolder(Path.cwd())
    state.create()
    _reset_signals()
    operations = LoginOperations(state) if "--slurm" in settings else Operations(state, uv)
    try:
        asyncio.run(_serve(state, operations))
    except BadFrame as error:
        sys.exit(f"The server can't be understood: {error}.")


def _reset_signals() -> None:
    """Jobs must not inherit what `nohup` or the server ignored or blocked."""
    unchanged = {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}
    for number in signal.valid_signals() - unchanged:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # We never wait for a child, so the kernel may reap them.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


async def _serve(state: StateFolder, operations: FolderOperations) -> None:
    loop = asyncio.get_running_loop()
    requests = asyncio.StreamReader(limit=MAX_FRAME_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
    replies, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    replies.write(GREETING)
    in_progress: dict[int, asyncio.Task[None]] = {}

    async def answer(request: Frame) -> None:
        replies.write(await _perform(state, operations, request))

    def begin(request_id: int, request: Frame) -> None:
        in_progress[request_id] = loop.create_task(answer(request))
        in_progress[request_id].add_done_callback(lambda _: in_progress.pop(request_id))

    sweepers = [loop.create_task(each(state)) for each in (_sweep_regularly, _clear_containers)]
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = await read_frame(requests)
            note_request()
            request_id = request.header["id"]
            if request.header.get("op") != "cancel":
                begin(request_id, request)
            elif request_id in in_progress:
                in_progress[request_id].cancel()
    for sweeper in sweepers:
        sweeper.cancel()


async def _perform(state: StateFolder, operations: FolderOperations, request: Frame) -> bytes:
    header, body = request
    try:
        admit(state, header["epoch"])
        arguments = {**header["args"], "body": body} if body else header["args"]
        reply = await getattr(operations, header["op"])(**arguments)
        return encode_frame(Frame({"id": header["id"], "result": reply.result}, reply.body))
    except Exception as error:
        return encode_frame(Frame({"id": header["id"], "error": str(error) or repr(error)}))


async def _sweep_regularly(state: StateFolder) -> None:
    while True:
        try:
            await in_child(lambda: sweep(state, time.time()))
        except (ChildFailed, OSError) as error:
            print(f"The agent could not sweep {state.path}: {error}", file=sys.stderr)
        await asyncio.sleep(_SWEEP_INTERVAL_SECONDS)


async def _clear_containers(state: StateFolder) -> None:
    """Remove those whose supervisor is gone, as when the engine is slow to follow a reboot."""
    while True:
        with contextlib.suppress(OSError):
            for attempt_id in os.listdir(state.containers):
                await _clear_if_abandoned(state, attempt_id)
        await asyncio.sleep(_CLEARING_INTERVAL_SECONDS)


async def _clear_if_abandoned(state: StateFolder, attempt_id: str) -> None:
    with contextlib.suppress(ChildFailed, OSError, ValueError):  # The others must get their turn.
        if not await _is_supervised(state.find_spool(attempt_id)):
            await in_child(lambda: remove_leftovers(Note(state, attempt_id)))


async def _is_supervised(spool: Spool | None) -> bool:
    if not spool:
        return False
    async with call_supervisor(spool) as line:
        return line is not None
