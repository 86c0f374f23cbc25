"""When a kubelet dies within a log, the API server ends its answer as if it were whole."""

import pytest
from aiohttp import web

from moorage.backends.executor import Ending
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.output import OutputReader
from moorage.backends.kubernetes.tracked import Tracked
from tests.backends.kubernetes.scripted import scripted

LOG = [f"2026-01-01T00:00:00.{n}Z line {n}\n".encode() for n in range(3)]
LINES_IN_EACH_READING = {
    "whole at once": (3, 3),
    "broken off": (2, 3, 3),
    "broken off before any line": (0, 3, 3),
    "broken off twice": (1, 2, 3, 3),
}


@pytest.mark.parametrize("counts", LINES_IN_EACH_READING.values(), ids=list(LINES_IN_EACH_READING))
async def test_the_log_of_a_job_that_has_ended_is_read_until_nothing_is_added(counts):
    tracked = Tracked("job")
    tracked.pod = {"metadata": {}}
    tracked.end(Ending.EXITED, "")
    readings = (web.Response(body=b"".join(LOG[:count])) for count in counts)
    async with scripted(*readings) as (api, requests):
        reader = OutputReader(tracked, Namespace(api, "ours"), 0)
        output = b"".join([data async for data in reader.read()])
    assert (output, reader.trouble, len(requests)) == (
        b"line 0\nline 1\nline 2\n",
        None,
        len(counts),
    )
