"""One request to a real receiver."""

import asyncio
import socket
from contextlib import closing

import pytest

from moorage.control.outbox import Failure
from moorage.server.webhooks.posting import post
from tests.support.receiver import Receiver

BUSY = "answered with status 429"
REPLIES = {
    "any 2xx": ("204 No Content", None),
    "a body that never ends is not awaited": ("200 OK\r\nContent-Length: 999999999999", None),
    "a redirect": (
        "307 Moved\r\nLocation: /elsewhere",
        Failure("answered with status 307, and redirects are not followed", 307),
    ),
    "seconds to wait": ("429 Busy\r\nRetry-After: 30", Failure(BUSY, 429, 30)),
    "a date to wait for": (
        "429 Busy\r\nRetry-After: Fri, 01 Jan 2900 00:00:00 GMT",
        Failure(BUSY, 429, pytest.approx(2.7e10, rel=0.1)),
    ),
    "nonsense to wait for": ("429 Busy\r\nRetry-After: soon", Failure(BUSY, 429)),
    "an endless header": ("200 OK\r\nA: " + "a" * 9000, Failure("gave no valid HTTP reply")),
    "no HTTP": ("hunter2", Failure("gave no valid HTTP reply")),
}


@pytest.mark.parametrize(("reply", "expected"), REPLIES.values(), ids=list(REPLIES))
async def test_what_a_reply_means(reply, expected):
    def answer():
        with receiver.request() as request:
            request.connection.sendall(f"HTTP/1.1 {reply}\r\n\r\n".encode())
            assert request.connection.recv(1) == b""
            return request.line, request.headers["Content-Type"], request.headers["Authorization"]

    with closing(Receiver()) as receiver:
        url = f"http://me:pw@{receiver.address}/hunter2?sig=%2F%7e"
        seen, failure = await asyncio.gather(asyncio.to_thread(answer), post(url, "{}"))
    assert seen == ("POST /hunter2?sig=%2F%7e HTTP/1.1", "application/json", "Basic bWU6cHc=")
    assert failure == expected


async def test_a_closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failure = await post(f"http://127.0.0.1:{unheard.getsockname()[1]}/hunter2", "{}")
    assert failure == Failure("could not be reached (connection refused)")
