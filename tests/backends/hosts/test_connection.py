"""What the server makes of an agent that misbehaves, and of the machine that one describes."""

import asyncio
import io
from dataclasses import replace

import pytest

from moorage.agent.protocol import GREETING, Frame, encode_frame
from moorage.backends.executor import Unreachable
from moorage.backends.hosts.connection import open_connection
from moorage.backends.hosts.executor import HostExecutor
from moorage.backends.hosts.local import connect_local
from moorage.model.hardware import GIB, Gpu, GpuModel

ANSWER = encode_frame(Frame({"id": 0, "result": ["job"]}))
STREAMS = {
    "a login banner is skipped": (b"Welcome!\n" + GREETING + ANSWER, {"job"}),
    "a reply that nobody awaits is dropped": (
        GREETING + encode_frame(Frame({"id": 9, "result": []})) + ANSWER,
        {"job"},
    ),
    "what no database can hold is replaced": (
        GREETING + encode_frame(Frame({"id": 0, "result": ["é\0\udcff"]})) + ANSWER,
        {"é??"},
    ),
    "no greeting": (b"python3: not found\n", "The agent on box failed to start."),
    "half a frame": (GREETING + ANSWER[:-1], "The agent on box went away."),
    "a frame over the limit": (
        GREETING + b"\0\x50\0\0\0\0\0\0",
        "The agent on box can't be understood:"
        " a message of 5242880 bytes is over the limit of 4194304.",
    ),
    "a result of the wrong type": (
        GREETING + encode_frame(Frame({"id": 0, "result": [7]})) + ANSWER,
        'The agent on box gave no valid "result" when asked to list_attempts.',
    ),
    "an error": (
        GREETING + encode_frame(Frame({"id": 0, "error": "no disk"})) + ANSWER,
        "The agent on box failed: no disk.",
    ),
}


@pytest.mark.parametrize(("stream", "expected"), STREAMS.values(), ids=list(STREAMS))
async def test_listing_attempts(stream, expected):
    reader = asyncio.StreamReader()
    reader.feed_data(stream)
    if not stream.endswith(ANSWER):
        reader.feed_eof()
    try:
        async with open_connection(reader, io.BytesIO(), "box") as connection:
            outcome = await HostExecutor(connection, dial=None).list_attempts()
    except Unreachable as error:
        outcome = str(error)
    assert outcome == expected


async def test_a_state_folder_that_cannot_be_made_is_unreachable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unreachable, match=r"failed to start: .* Not a directory"):
        async with connect_local(tmp_path / "file/agent"):
            pass


async def test_cards_get_the_names_and_sizes_they_are_sold_with(connect, tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU-a, NVIDIA H100 80GB HBM3, 81559, 570.86'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    async with connect() as executor:
        hardware = await executor.describe()
    gpus = (Gpu("GPU-a", GpuModel("nvidia", "H100", 80 * GIB)),)
    assert hardware == replace(hardware, gpus=gpus, gpu_driver="570.86", gpu_fault=None)
