import asyncio
from contextlib import suppress

from moorage.control.tasks import apart


async def test_a_cancellation_that_meets_a_failure_is_not_lost():
    async def fail_when_cancelled():
        try:
            await asyncio.Event().wait()
        finally:
            raise ConnectionError

    async def serve():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail_when_cancelled())
            asyncio.get_running_loop().call_soon(link.cancel)

    async def survive():
        with suppress(ExceptionGroup):
            await apart(serve())

    link = asyncio.create_task(survive())
    await asyncio.wait([link])
    assert link.cancelled()
