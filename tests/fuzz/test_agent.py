"""The agent's frames in both directions, and what it reads of its host."""

import asyncio
import io
import json
import os
import struct
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict

import pytest
from hypothesis import strategies as st

from moorage.agent.containers.accounts import find_account
from moorage.agent.failures import SetupFailed
from moorage.agent.gpus import list_cards, measure_cards
from moorage.agent.protocol import (
    GREETING,
    BadFrame,
    Card,
    CardUsage,
    Frame,
    encode_frame,
    read_frame,
)
from moorage.agent.sessions.packets import Unpacker, pack
from moorage.backends.executor import Unreachable
from moorage.backends.hosts.connection import Refused, open_connection
from moorage.backends.hosts.executor import HostExecutor
from moorage.backends.hosts.local import connect_local
from moorage.backends.hosts.replies import misfit
from moorage.model.shape import divide
from tests.fuzz.inputs import fuzz, mangled, mangled_data, pieces_of


def stream_of(data):
    reader = asyncio.StreamReader()
    reader.feed_data(data)
    return reader


async def decode(data):
    reader = stream_of(data)
    reader.feed_eof()
    return await read_frame(reader)


HEADERS = mangled('{"id": 1, "op": "read", "args": {"offset": [0.5]}}') | st.just("[" * 5000)


def test_a_frame_is_read_as_it_would_be_written_or_is_refused(run):
    @fuzz(HEADERS.map(str.encode) | st.binary(), st.binary(), st.sampled_from([0, 0, 0, 1, 2**31]))
    def check(header, body, surplus):
        with suppress(BadFrame, EOFError):
            lengths = struct.pack("!II", len(header), len(body) + surplus)
            frame = run(decode(lengths + header + body))
            assert (type(frame.header["id"]), frame.body) == (int, body)
            assert encode_frame(run(decode(encode_frame(frame)))) == encode_frame(frame)

    check()


@fuzz(st.lists(st.tuples(st.integers(0, 255), st.binary()), max_size=4), st.data())
def test_packets_arrive_whole_however_they_are_cut(sent, data):
    unpacker, pieces = Unpacker(), data.draw(pieces_of(b"".join(pack(*each) for each in sent)))
    assert [packet for piece in pieces for packet in unpacker.feed(piece)] == sent


CARD = {"id": "GPU-a", "vendor": "nvidia", "product": "L4", "memory_mib": 23034, "driver": "570"}
MACHINE = {"arch": "x86", "cpus": 8, "memory_bytes": 2**34, "disk_bytes": 2**40, "cards": [CARD]}
MACHINE |= {"gpu_fault": None, "engine_fault": None, "addresses": ["10.0.0.1"], "fingerprint": "f"}
FACTS = [
    {"kind": "ready", "at": 1.0},
    {"kind": "started", "at": 2.0, "working_dir": "/", "port": 80},
    {"kind": "ended", "at": 3.0, "ending": "exited", "exit_status": 0, "message": None},
]
USAGE = {"attempts": {"a": {"cpu_seconds": 0.5, "memory_bytes": 1}}, "gpus": {}}


async def describe(executor):
    hardware = await executor.describe()
    assert len(divide(hardware, "per-device").blocks) < 2**17
    return asdict(hardware)


async def measure(executor):
    return asdict(await executor.measure())


async def list_attempts(executor):
    return sorted(await executor.list_attempts())


async def follow(executor):
    return [asdict(fact) async for fact in executor.follow("a", 0)]


REPLIES = {
    describe: MACHINE,
    measure: USAGE,
    list_attempts: ["a", "b"],
    follow: {"pulling": [1, 2], "facts": FACTS, "now": 4.0},
}


@pytest.mark.parametrize(("ask", "result"), REPLIES.items(), ids=[a.__name__ for a in REPLIES])
def test_a_reply_is_usable_or_breaks_its_connection(run, ask, result):
    async def outcome(header):
        reader = stream_of(GREETING + encode_frame(Frame(header)))
        async with open_connection(reader, io.BytesIO(), "box") as connection:
            asyncio.get_running_loop().call_soon(reader.feed_eof)
            return await ask(HostExecutor(connection, dial=None))

    @fuzz(mangled_data({"id": 0, "result": result}))
    def check(header):
        with suppress(Unreachable):
            json.dumps(
                run(outcome(header)), allow_nan=False, default=str, ensure_ascii=False
            ).encode()

    assert run(outcome({"id": 0, "result": result}))
    check()


# None of them starts anything, and the attempts that they name are unknown.
REQUESTS = (
    {"op": "read", "args": {"attempt_id": "a", "offset": 0, "facts_seen": 0, "pulling_seen": None}},
    {"op": "stop", "args": {"attempt_id": "a", "grace_seconds": 1}},
    {"op": "discard", "args": {"uploads": ["a"]}},
    {"op": "close_tunnel", "args": {"name": "a"}},
)


def test_a_real_agent_answers_any_request_and_goes_on(run, tmp_path):
    stack = AsyncExitStack()
    executor = run(stack.enter_async_context(connect_local(tmp_path)))

    @fuzz(mangled_data(*REQUESTS).filter(lambda each: isinstance(each, dict)))
    def check(request):
        arguments = request.get("args") if isinstance(request.get("args"), dict) else {}
        with suppress(Refused):
            run(executor._connection.call(request.get("op"), **arguments))

    try:
        check()
        assert run(executor.list_attempts()) == set()
    finally:
        run(stack.aclose())


AMD = {"gpu": 0, "asic": {"market_name": "MI300X", "asic_serial": "0xAB"}, "bus": {"bdf": "0:C5"}}
AMD |= {"vram": {"size": {"value": 196592}}, "driver": {"version": "6.8"}}
AMD |= {"usage": {"gfx_activity": {"value": 7}}, "mem_usage": {"used_vram": {"value": 2}}}
ANSWERS = {
    "nvidia-smi": mangled("GPU-a, NVIDIA L4, 23034, 570.1\n", "GPU-a, 93, 3\n"),
    "amd-smi": mangled_data([AMD]).map(json.dumps),
}


@pytest.mark.parametrize("tool", ANSWERS)
def test_what_a_vendors_tool_answers_never_costs_the_host_its_connection(
    tool, tmp_path, monkeypatch
):
    (tmp_path / tool).write_text(f"#!/bin/sh\nexec /bin/cat {tmp_path}/answer\n")
    (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))

    @fuzz(ANSWERS[tool], examples=40)
    def check(answer):
        (tmp_path / "answer").write_text(answer)
        assert misfit(list_cards(tmp_path)[0], list[Card]) is None
        assert misfit(measure_cards(tmp_path), dict[str, CardUsage]) is None

    check()


@fuzz(
    mangled("ada:staff", "7:8"),
    mangled("ada:x:1000:100::/home/ada:/bin/sh"),
    mangled("staff:x:50:"),
)
def test_an_images_account_is_one_that_the_kernel_can_have(user, passwd, groups):
    for given in ((user, "ada:x:1:1::/:", "staff:x:5:"), ("ada:staff", passwd, groups)):
        with suppress(SetupFailed):
            account = find_account(given[0], given[1].encode(), given[2].encode())
            assert 0 <= min(account[:2]) <= max(account[:2]) < 2**32
