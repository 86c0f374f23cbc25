import asyncio

import pytest


@pytest.fixture
def run():
    """Runs a coroutine, on one loop for all of a test's examples."""
    with asyncio.Runner() as runner:
        yield runner.run
