import pytest

from moorage.model.hardware import GIB, MIB
from moorage.model.units import megabytes

SIZES = {
    "nothing": (0, "0MB"),
    "just under a gigabyte": (GIB - 1, "1023.9MB"),
    "whole megabytes": (100 * MIB, "100MB"),
    "just under 80GB": (80 * GIB - 1, "79.9GB"),
    "just under 100TB": (102_400 * GIB - 1, "102399.9GB"),
    "a shared petabyte": (1024**2 * GIB, "1048576GB"),
}


@pytest.mark.parametrize(("size_bytes", "expected"), SIZES.values(), ids=list(SIZES))
def test_a_size_is_rounded_down(size_bytes, expected):
    assert megabytes(size_bytes) == expected
