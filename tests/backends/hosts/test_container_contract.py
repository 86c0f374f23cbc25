"""The promises of every executor, with each job in a container."""

import contextlib
import functools
import re

import pytest

from tests.backends import test_executor_contract as contract
from tests.backends.hosts.engines import Containing

# The others test the agent's own bookkeeping, for which one engine is enough.
ON_EVERY_ENGINE = re.compile(r"a_process_that|unchanged|gate|test_a_stop$|abort|archives_appear")
WITHOUT_A_JOB = re.compile(r"hardware|unknown_attempt|comes_first|closed_connection")


@pytest.fixture
def connect(host):
    @contextlib.asynccontextmanager
    async def connect():
        async with host.connect() as executor:
            yield Containing(executor, host.image)

    return connect


def on_this_backend(test):
    """A copy without the test's own choice of backends."""

    @functools.wraps(test)
    async def copy(**fixtures):
        await test(**fixtures)

    marks = getattr(test, "pytestmark", ())
    copy.pytestmark = [mark for mark in marks if mark.args[:1] != ("connect",)]
    if ON_EVERY_ENGINE.search(test.__name__):
        return copy
    return pytest.mark.parametrize("host", ["docker"], indirect=True)(copy)


globals().update(
    (name, on_this_backend(test))
    for name, test in vars(contract).items()
    if name.startswith("test_") and not WITHOUT_A_JOB.search(name)
)
