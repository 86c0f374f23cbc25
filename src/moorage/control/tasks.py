"""How control's long-running tasks are started, and outlast faults."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any

from moorage.control.bell import Listener
from moorage.store.errors import StoreError

_RETRY_SECONDS = 5


async def tend_each(
    listener: Listener,
    current: Callable[[], Iterable[str] | None],
    tend: Callable[[str], Coroutine[Any, Any, None]],
) -> None:
    """Give each id that appears a task. Once `current` gives None, wait for those that are left."""
    known: dict[str, None] = {}
    async with asyncio.TaskGroup() as tasks:
        while (ids := current()) is not None:
            before, known = known, dict.fromkeys(ids)
            for each in known:
                if each not in before:
                    tasks.create_task(tend(each))
            await listener.wait()


async def apart(work: Coroutine[Any, Any, None]) -> None:
    """For a task group whose failure is survived. Before Python 3.13, that hides a cancellation."""
    try:
        await asyncio.create_task(work)
    finally:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError


async def despite_outages(use_database: Callable[[], Awaitable[None]]) -> None:
    while True:
        with suppress(StoreError):
            return await use_database()
        await asyncio.sleep(_RETRY_SECONDS)


def log_fault(logger: logging.Logger, what: str, error: Exception) -> None:
    """With a traceback only if it may be a bug of ours, as the database's refusals are not."""
    _, ours = ExceptionGroup(what, [error]).split(StoreError)
    logger.error("%s: %s", what, first_error(ours or error), exc_info=error if ours else None)


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
