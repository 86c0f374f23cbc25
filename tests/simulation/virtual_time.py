"""An event loop on which no time is waited out, and a clock that one seed replays."""

import asyncio
import selectors
import uuid
from datetime import UTC, datetime, timedelta

from moorage.control.clock import Clock

START = datetime(2030, 1, 1, tzinfo=UTC)


class _Jumping(selectors.SelectSelector):
    now = 0.0
    after_step = None

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another, and none for the clock"
        if timeout and self.after_step:
            self.after_step()
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work meant for a thread is done on the spot, and reported `thread_seconds()` later."""

    def __init__(self, thread_seconds=lambda: 0.001):
        self._jumping = _Jumping()
        self._thread_seconds = thread_seconds
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def after_each_step(self, look):
        """Call `look` whenever all that can happen in one instant has happened."""
        self._jumping.after_step = look

    def run_in_executor(self, executor, work, *arguments):
        async def report(result, error):
            await asyncio.sleep(self._thread_seconds())
            if error:
                raise error
            return result

        try:
            return self.create_task(report(work(*arguments), None))
        except Exception as error:
            return self.create_task(report(None, error))


def now():
    return START + timedelta(seconds=asyncio.get_running_loop().time())


class VirtualClock(Clock):
    def __init__(self, chance):
        super().__init__()
        self._chance = chance

    def read(self):
        return now()

    def new_id(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))
