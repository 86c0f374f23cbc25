import asyncio
import struct

import pytest

from moorage.agent.protocol import (
    MAX_FRAME_BYTES,
    BadFrame,
    Frame,
    FrameTooLarge,
    check_attempt_id,
    encode_frame,
    read_frame,
)


async def decode(stream):
    reader = asyncio.StreamReader()
    reader.feed_data(stream)
    reader.feed_eof()
    return await read_frame(reader)


FRAMES = {
    "no body": Frame({"id": 1}),
    "any text and any bytes": Frame({"id": 1, "text": "é\0\udcff"}, bytes(range(256))),
    "the largest": Frame({"id": 1}, bytes(MAX_FRAME_BYTES - len('{"id": 1}'))),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=list(FRAMES))
async def test_a_frame_arrives_unchanged(frame):
    assert await decode(encode_frame(frame)) == frame


def test_one_byte_over_the_limit_is_not_sent():
    with pytest.raises(FrameTooLarge):
        encode_frame(Frame({}, bytes(MAX_FRAME_BYTES - 1)))


BAD_STREAMS = {
    "nothing": (b"", EOFError),
    "half the lengths": (b"\0\0\0", EOFError),
    "half the body": (struct.pack("!II", 8, 2) + b'{"id":1}x', EOFError),
    "over the limit, unread": (struct.pack("!II", 2, MAX_FRAME_BYTES - 1), FrameTooLarge),
    "a header that is not JSON": (struct.pack("!II", 1, 0) + b"{", BadFrame),
    "a header nested too deeply": (struct.pack("!II", 5000, 0) + b"[" * 5000, BadFrame),
    "a header without an id": (struct.pack("!II", 2, 0) + b"{}", BadFrame),
}


@pytest.mark.parametrize(("stream", "error"), BAD_STREAMS.values(), ids=list(BAD_STREAMS))
async def test_a_bad_stream_is_refused(stream, error):
    with pytest.raises(error):
        await decode(stream)


@pytest.mark.parametrize("attempt_id", ["", "..", "a/b", "a.b", "a*", "a\n", "x" * 65])
def test_an_id_must_be_safe_as_a_file_name(attempt_id):
    with pytest.raises(ValueError, match="is not an attempt id"):
        check_attempt_id(attempt_id)
