import pytest

from moorage.backends.kubernetes.quantities import millis, units

MILLIS = {
    "2": 2000,
    "7500m": 7500,
    "0.1": 100,
    ".5": 500,
    "1.": 1000,
    "+1": 1000,
    "100u": 1,
    "1500000n": 2,
    "1e-3": 1,
    "1e-999999999": 1,
    "0": 0,
}
UNITS = {
    "34359738368000m": 32 * 1024**3,
    "16Ki": 16384,
    "1.5Gi": 3 * 2**29,
    "0.1Gi": 107_374_183,
    "1k": 1000,
    "129M": 129_000_000,
    "2G": 2_000_000_000,
    "129e6": 129_000_000,
    "1E3": 1000,
    "1E": 10**18,
    "7Ei": 7 * 2**60,
    "9007199254740993": 2**53 + 1,
    "1m": 1,
    "1e999": 2**63 - 1,
}


@pytest.mark.parametrize(("quantity", "expected"), MILLIS.items())
def test_millis(quantity, expected):
    assert millis(quantity) == expected


@pytest.mark.parametrize(("quantity", "expected"), UNITS.items())
def test_units(quantity, expected):
    assert units(quantity) == expected


@pytest.mark.parametrize("text", ["", "1K", "1ki", "1GB", "Gi", "1 Gi", "1e", "1e3m", ".", "1/2"])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a Kubernetes quantity"):
        millis(text)
