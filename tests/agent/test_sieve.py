import pytest

from moorage.agent.containers.sieve import Sieve

STREAM = b"a <m <mark> b <mark>"


@pytest.mark.parametrize("size", range(1, len(STREAM) + 1))
def test_the_first_mark_is_taken_out_however_the_stream_is_cut(size):
    sieve = Sieve(b"<mark>")
    passed = [sieve.feed(STREAM[start : start + size]) for start in range(0, len(STREAM), size)]
    assert (b"".join(passed), sieve.has_found) == (b"a <m  b <mark>", True)


def test_only_what_could_begin_the_mark_waits():
    sieve = Sieve(b"<mark>")
    assert [sieve.feed(b"Password: "), sieve.feed(b"a <ma"), sieve.release()] == [
        b"Password: ",
        b"a ",
        b"<ma",
    ]
