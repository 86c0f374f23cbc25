"""Kubernetes' amounts, such as `7500m` or `1.5Gi`, read exactly and rounded up as it does."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,64}(?:\.[0-9]{0,64})?|\.[0-9]{1,64}))"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,64})|(?P<suffix>[KMGTPE]i|[numkMGTPE]))?"
)
_SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num_kMGTPE", start=-3)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", start=1)},
}
# Far beyond what Kubernetes can hold, and small enough that the power is quick to take.
_LARGEST_EXPONENT = 100
_MOST_MILLIS = (2**63 - 1) * 1000


@lru_cache(maxsize=4096)
def millis(quantity: str) -> int:
    """In thousandths, which is as fine as the cluster keeps a resource. Raises `ValueError`."""
    parts = _QUANTITY.fullmatch(quantity)
    if parts is None:
        raise ValueError(f'"{quantity}" is not a Kubernetes quantity')
    exponent = max(-_LARGEST_EXPONENT, min(int(parts["exponent"] or 0), _LARGEST_EXPONENT))
    scale = _SCALES.get(parts["suffix"], Fraction(10) ** exponent)
    exact = math.ceil(Fraction(parts["number"]) * scale * 1000)
    return max(-_MOST_MILLIS, min(exact, _MOST_MILLIS))


def units(quantity: str) -> int:
    """In bytes or devices."""
    return round_up(millis(quantity))


def round_up(thousandths: int) -> int:
    return -(-thousandths // 1000)
