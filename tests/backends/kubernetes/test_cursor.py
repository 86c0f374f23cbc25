import pytest

from moorage.backends.kubernetes.cursor import GAP, Anchor, Cursor


def stamp(second):
    return b"2026-01-01T00:00:%02d.000000001Z" % second


def log(*seconds):
    """Each line is four bytes long, and says its second."""
    return b"".join(b"%s #%02d\n" % (stamp(second), second) for second in seconds)


def read(cursor, readings, chunk_bytes):
    output = b""
    for reading in readings:
        cursor.rewind()
        for start in range(0, len(reading), chunk_bytes):
            output += cursor.take(reading[start : start + chunk_bytes])
    return output


NEW = (0, None, None)
CASES = {
    "one reading": (NEW, [log(1, 2)], b"#01\n#02\n"),
    "from within a line": ((6, None, None), [log(1, 2, 3)], b"2\n#03\n"),
    "from far past the end": ((2**62, None, None), [log(1), log(1, 2)], b""),
    "cut within a stamp": (NEW, [log(1, 2)[:-9], log(1, 2, 3)], b"#01\n#02\n#03\n"),
    "cut within a line": (NEW, [log(1, 2)[:-2], log(1, 2, 3)], b"#01\n#02\n#03\n"),
    "lines that share a stamp": (NEW, [log(1, 2, 2), log(2, 2, 2)], b"#01\n#02\n#02\n#02\n"),
    "resumed within a long line": (
        NEW,
        [log(1, 2), b"x" * 99 + b"\n" + log(2, 3)],
        b"#01\n#02\n#03\n",
    ),
    "empty lines, and none at the end": (
        NEW,
        [stamp(1) + b" \n" + stamp(2) + b" " + stamp(3) + b" x"],
        b"\n" + stamp(3) + b" x",
    ),
    "rotated while we followed": (NEW, [log(1, 2, 3), log(3, 4)], b"#01\n#02\n#03\n#04\n"),
    "rotated before the anchor": ((12, stamp(1), Anchor(stamp(3), 8)), [log(2, 3, 4)], b"#04\n"),
    "rotated past the anchor": (
        (4, stamp(1), Anchor(stamp(1), 0)),
        [log(5, 6), log(5, 6, 7)],
        GAP + b"#05\n#06\n#07\n",
    ),
    "from before the anchor": ((4, stamp(1), Anchor(stamp(3), 8)), [log(1, 2, 3)], b"#02\n#03\n"),
    "a kubelet's complaint": (
        NEW,
        [log(1) + b"failed to create fsnotify watcher: too many open files", log(1, 2)],
        b"#01\n#02\n",
    ),
}


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1000])
@pytest.mark.parametrize(("known", "readings", "expected"), CASES.values(), ids=list(CASES))
def test_each_byte_comes_once(known, readings, expected, chunk_bytes):
    assert read(Cursor(*known), readings, chunk_bytes) == expected


def test_a_later_reading_starts_at_the_last_line():
    cursor = Cursor(*NEW)
    assert cursor.rewind() is None
    cursor.take(log(1, 2))
    assert cursor.rewind() == "2026-01-01T00:00:02Z"
    assert Anchor.parse(str(cursor.anchor)) == Anchor(stamp(2), 4)
