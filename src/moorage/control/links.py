"""Keeping a connection to every instance, and a driver on every attempt."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from moorage.backends.executor import Executor, Unreachable
from moorage.control import instances
from moorage.control.driver import Driver
from moorage.control.writer import NEW_INSTANCE, Writer
from moorage.model.fleet import Instance
from moorage.store.store import Store

Connect = Callable[[Instance], AbstractAsyncContextManager[Executor]]

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
_PAST_ALL_OUTPUT = 2**62


async def keep_links(writer: Writer, store: Store, connect: Connect) -> None:
    linked: set[str] = set()
    async with asyncio.TaskGroup() as tasks:
        with writer.bell.listen(NEW_INSTANCE) as arrivals:
            while True:
                for instance_id in writer.state.instances:
                    if instance_id not in linked:
                        tasks.create_task(Link(instance_id, writer, store, connect).run())
                linked = set(writer.state.instances)
                await arrivals.wait()


class Link:
    def __init__(self, instance_id: str, writer: Writer, store: Store, connect: Connect) -> None:
        self._id = instance_id
        self._writer = writer
        self._store = store
        self._connect = connect
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    async def run(self) -> None:
        """Connect again and again, for as long as the instance exists."""
        while instance := self._writer.state.instances.get(self._id):
            try:
                await self._connect_and_serve(instance)
            except Exception:
                logger.exception("The link to %s failed", instance.name)
            await asyncio.sleep(self._pause_seconds)
            self._pause_seconds = min(self._pause_seconds * 2, _LONGEST_PAUSE_SECONDS)

    async def _connect_and_serve(self, instance: Instance) -> None:
        try:
            async with self._connect(instance) as executor:
                await self._take_over(executor)
                await self._serve(executor)
        except* Unreachable as errors:
            await self._writer.write(instances.not_reached, self._id, _first_message(errors))

    async def _take_over(self, executor: Executor) -> None:
        """End whatever no row accounts for, before the instance's blocks are offered again."""
        hardware = await executor.describe()
        for stray in sorted((await executor.list_attempts()).difference(self._attempt_ids())):
            await executor.stop(stray, 0)
            async for _ in executor.follow(stray, _PAST_ALL_OUTPUT):
                pass
            await executor.forget(stray)
        await self._writer.write(instances.reached, self._id, hardware)
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    async def _serve(self, executor: Executor) -> None:
        async def raise_when_broken() -> None:
            raise await executor.wait_broken()

        driven: list[str] = []
        async with asyncio.TaskGroup() as tasks:
            watchdog = tasks.create_task(raise_when_broken())
            with self._writer.bell.listen(self._id) as changes:
                while self._id in self._writer.state.instances:
                    current = self._attempt_ids()
                    for attempt_id in current:
                        if attempt_id not in driven:
                            driver = Driver(attempt_id, executor, self._writer, self._store)
                            tasks.create_task(driver.run())
                    driven = current
                    await changes.wait()
            watchdog.cancel()

    def _attempt_ids(self) -> list[str]:
        allocations = self._writer.state.allocations_on(self._id)
        return list(dict.fromkeys(allocation.attempt_id for allocation in allocations))


def _first_message(error: BaseException) -> str:
    return (
        _first_message(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)
    )
