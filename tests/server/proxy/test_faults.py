"""Replicas and clients that misbehave, and the passing of time."""

import asyncio
import functools
import logging

import pytest
import uvloop

from moorage.server.proxy.pool import Pool
from moorage.server.proxy.probe import ask
from moorage.spec.serving import Probe
from tests.server.proxy.scripted import (
    MOUNT,
    OK,
    Replicas,
    SkippingLoop,
    front,
    read_head,
    read_reply,
    says,
    skip,
)

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def on(loop_factory):
    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            with asyncio.Runner(loop_factory=loop_factory) as runner:
                runner.run(test(**arguments))

        return run

    return decorate


on_uvloop, on_skipping_loop = on(uvloop.new_event_loop), on(SkippingLoop)


@pytest.fixture(autouse=True)
def _nothing_is_logged(caplog):
    yield
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno > logging.INFO] == []


def failed(cause):
    return 502, f'A replica of "app" failed: {cause}.'


async def echo(reader, writer):
    length = int((await read_head(reader)).partition(b"content-length: ")[2].split()[0])
    body = await reader.readexactly(length)
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (length, body))


async def swallow(reader, writer):
    await reader.readuntil(b"body")


async def swallow_much(reader, writer):
    await reader.readexactly(500_000)


SILENT = failed("it closed the connection without a reply")
INVALID = failed("its reply is not valid HTTP")
FAULTS = {
    "no replica": ([], b"GET", (503, "No replica is ready.")),
    "all refuse": ([None, None], b"GET", failed("nothing listens on its port")),
    "a POST that reached none goes to another": ([None, echo], b"POST", (200, b"body")),
    "a PUT that got no answer goes to another": ([swallow, echo], b"PUT", (200, b"body")),
    "a POST that got no answer does not": ([swallow, echo], b"POST", SILENT),
    "nor does a PUT for a fourth time": ([swallow] * 3 + [echo], b"PUT", SILENT),
    "half a head": (
        [says(b"HTTP/1.1 200 OK\r\n"), echo],
        b"GET",
        failed("it closed the connection in mid-reply"),
    ),
    "not HTTP": ([says(b"SSH-2.0\r\n")], b"GET", INVALID),
    "no such status": ([says(b"HTTP/1.1 999 No\r\n\r\n")], b"GET", INVALID),
    "a huge head": (
        [says(b"HTTP/1.1 200 OK\r\nA: %b\r\n\r\n" % (b"a" * 70_000))],
        b"GET",
        failed("its reply has over 64KB of headers"),
    ),
    "an upgrade unasked": (
        [says(b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")],
        b"GET",
        failed("it switched protocols, but not to a WebSocket that was asked for"),
    ),
    "early hints": ([says(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + OK)], b"GET", (200, b"ok")),
}


@pytest.mark.parametrize(("scripts", "method", "expected"), FAULTS.values(), ids=list(FAULTS))
@on_uvloop
async def test_a_faulty_replica(scripts, method, expected):
    async with front(*scripts) as proxy:
        assert await proxy.ask(method, b"body") == expected


@on_uvloop
async def test_a_body_too_large_to_keep_is_not_sent_again():
    async with front(swallow_much, echo) as proxy:
        assert await proxy.ask(b"PUT", bytes(600_000)) == SILENT


@pytest.mark.parametrize(("method", "second"), [(b"GET", (200, b"ok")), (b"POST", SILENT)])
@on_uvloop
async def test_a_kept_connection_that_closes_as_it_is_used(method, second):
    async with front(says(OK, b"")) as proxy:
        assert [await proxy.ask(), await proxy.ask(method)] == [(200, b"ok"), second]


@on_skipping_loop
async def test_a_post_avoids_a_connection_that_may_be_about_to_close():
    async with front(says(OK, b"")) as proxy:
        await proxy.ask()
        await skip(2)
        assert await proxy.ask(b"POST") == (200, b"ok")


@on_skipping_loop
async def test_an_unused_connection_is_closed():
    async with front(says(OK, OK)) as proxy:
        await proxy.ask()
        await skip(7)
        assert [task.done() for task in proxy.replicas.tasks] == [True]


@on_uvloop
async def test_a_second_reply_to_one_request_reaches_nobody():
    async with front(says(OK + OK.replace(b"ok", b"no"), b"")) as proxy:
        assert [await proxy.ask(), await proxy.ask(b"POST")] == [(200, b"ok")] * 2


ENDS = {
    "short of its length": (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", b"abc"),
    "short of its last chunk": (CHUNKED + b"3\r\nabc\r\n", b"3\r\nabc\r\n"),
    "in a broken chunk": (CHUNKED + b"3\r\nabc\r\nxyz", b"3\r\nabc\r\n"),
    "whole, by closing": (b"HTTP/1.0 200 OK\r\n\r\nabc", b"3\r\nabc\r\n0\r\n\r\n"),
    "whole, with a length but no body": (b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", b""),
}


@pytest.mark.parametrize(("reply", "body"), ENDS.values(), ids=list(ENDS))
@on_uvloop
async def test_how_a_reply_ends(reply, body):
    async with front(says(reply)) as proxy:
        reader, _ = await proxy.begin(rest=b"Connection: close\r\n\r\n")
        head = await read_head(reader)
        assert (head.count(b"\nserver: "), head.count(b"\ndate: ")) == (1, 1)
        assert await reader.read() == body


@on_uvloop
async def test_an_application_may_keep_the_prefix():
    heads = []

    async def note(reader, writer):
        heads.append(await read_head(reader))
        writer.write(OK)

    async with front(note, strip_prefix=False) as proxy:
        await proxy.ask()
    assert heads[0].startswith(b"GET %b/ HTTP/1.1\r\n" % MOUNT)
    assert b"x-forwarded-prefix" not in heads[0]


@pytest.mark.parametrize(("count", "answered"), [(3, 3), (1000, 0)])
@on_uvloop
async def test_pipelined_requests_are_bounded(count, answered):
    async with front(says(*[OK] * count)) as proxy:
        one = b"GET %b/ HTTP/1.1\r\n" % MOUNT
        reader, _ = await proxy.send(
            (one + b"\r\n") * (count - 1) + one + b"Connection: close\r\n\r\n"
        )
        assert (await reader.read()).count(b"200 OK") == answered


@pytest.mark.parametrize("size", [0, 70_000])
@on_uvloop
async def test_a_client_that_hangs_up_ends_its_wait_for_a_wake_up(size):
    async with front(says(OK)) as proxy:
        proxy.replicas.are_awake.clear()
        _, writer = await proxy.begin(b"POST", b"Content-Length: %d\r\n\r\n" % size + bytes(size))
        assert await proxy.replicas.events.get() == "asked"
        writer.close()
        assert await proxy.replicas.events.get() == "left"


@pytest.mark.parametrize("silence", ["before the headers", "after the headers"])
@on_skipping_loop
async def test_s4_six_minutes_of_silence_cut_nothing(silence):
    to_send = asyncio.Queue()

    async def stream(reader, writer):
        await read_head(reader)
        while True:
            writer.write(await to_send.get())

    async with front(stream) as proxy:
        reader, _ = await proxy.begin()
        await proxy.replicas.events.get()
        await skip(360 * (silence == "before the headers"))
        to_send.put_nowait(CHUNKED)
        await read_head(reader)
        await skip(360 * (silence == "after the headers"))
        for chunk in (b"1\r\na\r\n", b"1\r\nb\r\n", b"0\r\n\r\n"):
            to_send.put_nowait(chunk)
            assert await reader.readexactly(len(chunk)) == chunk
            await skip(1)


LATE_HEAD = (408, "The request's headers did not arrive within 30s.")
POST = b"POST %b/ HTTP/1.1\r\nContent-Length: 4\r\n\r\n" % MOUNT
SLOW_CLIENTS = {
    "half a head": ([b"GET /healthcheck HTTP/1.1\r\n"], 35, LATE_HEAD),
    "a head that drips": ([b"GET /healthcheck HTTP/1.1\r\n", *[b"A: b\r\n"] * 2], 11, LATE_HEAD),
    "a stalled body": ([POST + b"b"], 65, (408, "The request's body stalled for 60s.")),
    "a body that drips": ([POST, b"b", b"o", b"d", b"y"], 50, (200, b"body")),
}


@pytest.mark.parametrize(
    ("parts", "gap", "expected"), SLOW_CLIENTS.values(), ids=list(SLOW_CLIENTS)
)
@on_skipping_loop
async def test_a_slow_client(parts, gap, expected):
    async with front(echo) as proxy:
        reader, writer = await proxy.send(b"")
        for part in parts:
            writer.write(part)
            await skip(gap)
        assert await read_reply(reader) == expected


@on_skipping_loop
async def test_a_client_that_says_nothing_is_dropped():
    async with front() as proxy:
        reader, _ = await proxy.send(b"")
        await skip(35)
        assert await reader.read() == b""


@on_skipping_loop
async def test_an_upload_that_waits_for_us_is_held_back_and_has_not_stalled():
    async with front(echo) as proxy:
        proxy.replicas.are_awake.clear()
        body = bytes(32 * 1024**2)
        asking = asyncio.create_task(proxy.ask(b"POST", body))
        await proxy.replicas.events.get()
        await skip(200)
        assert proxy.writers[0].transport.get_write_buffer_size() > len(body) // 2
        proxy.replicas.are_awake.set()
        assert await asking == (200, body)


OPEN_STREAMS = {
    "a reply": (b"\r\n", CHUNKED),
    "a WebSocket": (
        b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    ),
}


@pytest.mark.parametrize(("rest", "reply"), OPEN_STREAMS.values(), ids=list(OPEN_STREAMS))
@on_skipping_loop
async def test_an_open_stream_outlasts_all_but_the_server(rest, reply):
    async with front(says(reply, b"")) as proxy:
        reader, _ = await proxy.begin(rest=rest)
        await read_head(reader)
        await skip(360)
        assert not reader.at_eof()
        proxy.closing.set()
        await skip(3)
        assert await reader.read() == b""
        await proxy.replicas.tasks[0]


def header(name, value):
    return {"headers": [{"name": name, "value": value}]}


PROBES = {
    "by default": ({}, b"GET / HTTP/1.1|host: localhost|connection: close||"),
    "with a body": (
        {"url": "/é ?a=%20", "body": "é", **header("Host", "app")},
        b"POST /%C3%A9%20?a=%20 HTTP/1.1|host: app|connection: close|content-length: 2||\xc3\xa9",
    ),
    "with a method": (
        {"method": "put", **header("Content-Length", "9")},
        b"PUT / HTTP/1.1|host: localhost|connection: close|content-length: 0||",
    ),
}


@pytest.mark.parametrize(("fields", "sent"), PROBES.values(), ids=list(PROBES))
@on_uvloop
async def test_a_probe_follows_no_redirect_and_reads_only_so_much(fields, sent):
    seen = []

    async def pour(reader, writer):
        seen.append(await reader.read(4096))
        writer.write(b"HTTP/1.1 302 Go\r\nLocation: /a\r\n\r\n" + bytes(100_000))
        await reader.read()

    replicas = Replicas([pour])
    assert await ask(Pool(replicas.connect), "0", Probe(type="http", **fields)) == 302
    await asyncio.gather(*replicas.tasks)
    assert seen == [sent.replace(b"|", b"\r\n")]


UNANSWERED = {
    "refused": (None, "nothing listens on its port"),
    "silent": (says(b""), "it closed the connection without a reply"),
    "not HTTP": (says(b"hello"), "its reply is not valid HTTP"),
}


@pytest.mark.parametrize(("script", "cause"), UNANSWERED.values(), ids=list(UNANSWERED))
@on_uvloop
async def test_a_probe_with_no_answer(script, cause):
    with pytest.raises(ConnectionError, match=cause):
        await ask(Pool(Replicas([script]).connect), "0", Probe(type="http"))


@on_skipping_loop
async def test_a_probe_does_not_wait_for_the_end_of_a_stream():
    replicas = Replicas([says(CHUNKED, b"")])
    asking = asyncio.create_task(ask(Pool(replicas.connect), "0", Probe(type="http")))
    await skip(5)
    assert asking.result() == 200
    await asyncio.gather(*replicas.tasks)


@pytest.mark.parametrize(("path", "status"), [(b"/", b"503"), (b"", b"308")])
@on_uvloop
async def test_a_reply_before_100_continue_ends_the_connection(path, status):
    async with front() as proxy:
        rest = b"Expect: 100-continue\r\nContent-Length: 4\r\n\r\n"
        reader, _ = await proxy.send(b"POST %b%b HTTP/1.1\r\n%b" % (MOUNT, path, rest))
        head = await read_head(reader)
        assert (head.split()[1], b"connection: close" in head) == (status, True)
