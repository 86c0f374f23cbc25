"""Moving bytes between a client and a job, each way at the pace of its reader."""

import asyncio
import socket
from collections.abc import Coroutine
from typing import Any, TypeVar

from moorage.backends.relay import CHUNK_BYTES, Stream

T = TypeVar("T")


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first, or of the earliest listed. The others are cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def splice(job: socket.socket, client: Stream) -> None:
    """Until both have said all, or either has gone."""
    loop = asyncio.get_running_loop()

    async def pass_in() -> None:
        while data := await client.receive():
            try:
                await loop.sock_sendall(job, data)
            except OSError:
                return  # An answer that came early is still passed out.
        job.shutdown(socket.SHUT_WR)

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pass_in())
            while data := await loop.sock_recv(job, CHUNK_BYTES):
                await client.send(data)
            client.end_sending()
    except* OSError:
        pass
