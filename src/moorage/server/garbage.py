"""When Python collects garbage, which stops everything else.

A full collection goes through every job's objects, for seconds in a large server. By default there
is one whenever a quarter of them have been replaced, although nearly all are freed without it.
"""

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# At Python's 700, most of a request's objects live through a collection, and are gone over again.
_OBJECTS_BETWEEN_COLLECTIONS = 3000
_NEVER = 2**31 - 1
_LOOK_SECONDS = 60


def collect_only_the_young() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 1, _NEVER)
    gc.freeze()  # What was imported stays, so no collection need go through it, nor the exit.


async def collect_all_when_doubled() -> None:
    after_last = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if sys.getallocatedblocks() > 2 * after_last:
            gc.collect()
            after_last = sys.getallocatedblocks()
        after_last = min(after_last, sys.getallocatedblocks())


@contextmanager
def lasting() -> Iterator[None]:
    """For objects that hold no cycles, so that collections would go through them for nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
