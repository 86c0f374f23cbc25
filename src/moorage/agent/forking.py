"""Work in child processes. The agent has no threads, which is what makes forking it safe."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import json
import os
import signal
import socket
from typing import Any, Callable, Collection

Answer = Callable[[Any], None]


class ChildFailed(Exception):
    pass


def fork(work: Callable[[], None], keep: Collection[int]) -> int:
    """Do `work` in a process with a session of its own, and no descriptors but `keep`."""
    pid = os.fork()
    if pid:
        return pid
    try:
        # A collected file of the parent's would close a number that we have since reused.
        gc.freeze()
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _close_descriptors(keep)
        work()
        os._exit(0)
    finally:
        os._exit(1)


async def ask_child(work: Callable[[Answer], None], keep: Collection[int] = ()) -> Any:
    """Return what `work`, in a child, passes to its argument. The child may live on after that."""
    ours, theirs = socket.socketpair()

    def reply(message: dict[str, Any]) -> None:
        with theirs, contextlib.suppress(OSError):  # The work goes on without an agent.
            theirs.sendall(json.dumps(message).encode())

    def work_and_reply() -> None:
        try:
            work(lambda result: reply({"result": result}))
        except Exception as error:
            reply({"error": str(error)})

    with ours:
        with theirs:
            fork(work_and_reply, keep=(theirs.fileno(), *keep))
        received = await read_to_end(ours)
    message = json.loads(received) if received else {"error": "a child of the agent was killed"}
    if "error" in message:
        raise ChildFailed(message["error"])
    return message["result"]


async def in_child(work: Callable[[], Any]) -> Any:
    """Return the result of slow `work` without holding up the agent's loop."""
    return await ask_child(lambda answer: answer(work()))


async def read_to_end(line: socket.socket) -> bytes:
    # Unlike `loop.sock_recv` in Python 3.8, this unregisters before a cancelled caller closes.
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    received = b""
    loop.add_reader(line.fileno(), readable.set)
    try:
        line.setblocking(False)
        while await readable.wait():
            readable.clear()
            with contextlib.suppress(BlockingIOError):
                data = line.recv(65536)
                if not data:
                    break
                received += data
    except ConnectionResetError:
        pass
    finally:
        loop.remove_reader(line.fileno())
    return received


def _close_descriptors(keep: Collection[int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2 and descriptor not in keep:
            with contextlib.suppress(OSError):  # One of them was the listing itself.
                os.close(descriptor)
