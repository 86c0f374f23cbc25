import asyncio
import logging
from contextlib import suppress

from moorage.control.tasks import apart, log_fault
from moorage.store.errors import AnotherLeads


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


def test_only_a_fault_that_may_be_ours_is_logged_with_a_traceback(caplog):
    refusal, bug = AnotherLeads("another leads"), ValueError("oops")
    for error in (refusal, ExceptionGroup("", [refusal]), ExceptionGroup("", [refusal, bug]), bug):
        log_fault(logging.getLogger(__name__), "It failed", error)
    assert [(record.message, bool(record.exc_info)) for record in caplog.records] == [
        *[("It failed: another leads", False)] * 2,
        *[("It failed: oops", True)] * 2,
    ]
