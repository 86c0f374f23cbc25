"""The promises of every executor, with each job in a container."""

import contextlib
import functools

import pytest

from tests.backends import test_executor_contract as contract
from tests.backends.hosts.engines import Containing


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
    return copy


globals().update(
    (name, on_this_backend(test)) for name, test in vars(contract).items() if name[:5] == "test_"
)
