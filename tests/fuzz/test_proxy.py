"""Whatever a client or a replica sends, the proxy answers or hangs up, and logs no fault."""

import asyncio
import re
from contextlib import AsyncExitStack

import pytest
from hypothesis import strategies as st

from moorage.wire.framing import Framing
from tests.fuzz.inputs import fuzz, mangled, pieces_of
from tests.server.proxy.scripted import MOUNT, OK, front, read_head

REQUESTS = mangled(
    "GET /a/../b%2f?c=1 HTTP/1.1\r\nHost: h:80\r\nAuthorization: Bearer t\r\nA: 1\r\n\r\n",
    "POST /a HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\nhi",
    "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nA: 1\r\n\r\n",
    "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    "POST / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nhi",
).map(lambda text: re.sub(rb"(?<= )/", MOUNT + b"/", text.encode(), count=1))
REPLIES = mangled(
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close, a\r\nDate: 1\r\n\r\nok",
    "HTTP/1.1 100\r\n\r\nHTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    "HTTP/1.0 304 Same\r\nContent-Length: 9\r\n\r\n",
).map(str.encode)
PLAIN = b"GET %b/ HTTP/1.1\r\n\r\n" % MOUNT
LIMITS = [{"prefix": "/a", "rps": 1000, "burst": 10**6, "key": {"type": "header", "header": "a"}}]
EXCHANGES = {"requests": (REQUESTS, st.just(OK)), "replies": (st.just(PLAIN), REPLIES)}


async def answer_to(request, proxy):
    reader, writer = await proxy.send(request)
    for _ in range(50):  # Enough turns of the loop for any answer that is going to come.
        await asyncio.sleep(0)
    try:
        writer.write_eof()
        return await reader.read()
    except OSError:
        return b""
    finally:
        writer.close()


@pytest.mark.parametrize(("requests", "replies"), EXCHANGES.values(), ids=list(EXCHANGES))
def test_an_exchange(requests, replies, run, caplog):
    to_send, stack = [OK], AsyncExitStack()

    async def replica(reader, writer):
        await read_head(reader)
        writer.write(to_send[0])

    @fuzz(requests, replies, examples=150)
    def check(request, reply):
        to_send[0] = reply
        caplog.clear()
        answer = run(answer_to(request, proxy))
        assert re.match(rb"HTTP/1.1 (?!500)[1-5][0-9][0-9] |$", answer)
        assert [each.getMessage() for each in caplog.records if each.levelname == "ERROR"] == []

    proxy = run(stack.enter_async_context(front(replica, rate_limits=LIMITS)))
    try:
        assert run(answer_to(PLAIN, proxy)).endswith(b"\r\n\r\nok")
        check()
    finally:
        run(stack.aclose())


@fuzz(st.lists(st.binary(), max_size=3), st.binary(), st.data())
def test_a_websockets_messages_arrive_whatever_follows_them(messages, noise, data):
    client, server = Framing(is_client=True), Framing(is_client=False)
    pieces = data.draw(pieces_of(b"".join(map(client.message, messages)) + noise))
    received = [each for piece in pieces if not server.has_ended for each in server.feed(piece)[0]]
    assert received[: len(messages)] == messages
