import asyncio

import pytest

from moorage.control.bell import Bell
from tests.simulation.virtual_time import VirtualLoop

# When the bell rings, for which topic, and when each of two waits of up to 10s returns.
CASES = {
    "nothing rings": ([], [10, 20]),
    "a ring before the wait is kept": ([(0, "ours")], [1, 11]),
    "rings add up to one": ([(0, "ours"), (0, "also ours")], [1, 11]),
    "a ring ends the wait, and its timer": ([(3, "ours")], [3, 13]),
    "each ring ends a wait": ([(3, "ours"), (5, "also ours")], [3, 5]),
    "another topic is not heard": ([(3, "theirs")], [10, 20]),
}


@pytest.mark.parametrize(("rings", "expected"), CASES.values(), ids=list(CASES))
def test_a_listener_wakes(rings, expected):
    async def listen():
        bell, loop, woken = Bell(), asyncio.get_running_loop(), []
        began = loop.time()
        for second, topic in rings:
            loop.call_later(second, bell.ring, topic)
        with bell.listen("ours", "also ours") as listener:
            await asyncio.sleep(1)
            for seconds in (9, 10):
                await listener.wait(seconds)
                woken.append(round(loop.time() - began))
        return woken

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        assert runner.run(listen()) == expected


def test_a_call_is_made_only_within_its_block():
    bell, calls = Bell(), []
    with bell.calling(lambda: calls.append("rung"), "topic", "topic"):
        bell.ring("topic")
    bell.ring("topic")
    assert calls == ["rung"]
