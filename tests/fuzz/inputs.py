"""Inputs that are nearly right, since a parser turns away those that are wholly wrong at once.

FUZZ=5000 gives each test that many, and FUZZ_SEED picks others.
"""

import copy
import os
import re
from itertools import pairwise

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

_NUMBERS = [
    *("0", "-1", "007", "0.5", "1e9", "1e999", "nan", "inf", "1_0", "²", "٣"),
    *(str(2**31), str(2**63), "9" * 17, "9" * 400, "9" * 5000),
]
_OTHERS = ["", *" \t\r\n\0\x1c\u2028é:,.=|()[]{}\"'*/-", "N/A", "(null)", "a" * 5000]
_TOKEN = re.compile(r"[0-9]+|[A-Za-z_]+|.", re.DOTALL)
_ODD_VALUES = [None, True, -1, 0, 0.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")]
_ODD_VALUES += ["", "x", "\0\udcff", [], [None], [1, 2, 3], {}, {"x": 1}]


def fuzz(*strategies, examples=60):
    """As `given`, with the same inputs every time."""
    limits = settings(
        max_examples=int(os.environ.get("FUZZ", examples)),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    chosen = seed(int(os.environ.get("FUZZ_SEED", "0")))
    return lambda test: chosen(limits(given(*strategies)(test)))


@st.composite
def mangled(draw, *samples):
    """One of the texts, with a few of its words, numbers or marks replaced or added to."""
    tokens = _TOKEN.findall(draw(st.sampled_from(samples)))
    numbers = [at for at, token in enumerate(tokens) if token.isdigit()]
    anything = st.sampled_from([*_OTHERS, *_NUMBERS, *dict.fromkeys(tokens)])
    for _ in range(draw(st.integers(1, 3))):
        if numbers and draw(st.booleans()):
            tokens[draw(st.sampled_from(numbers))] = draw(st.sampled_from(_NUMBERS))
        else:
            at = draw(st.sampled_from(range(len(tokens))))
            tokens[at] = tokens[at] * draw(st.booleans()) + draw(anything)
    return "".join(tokens)


@st.composite
def mangled_data(draw, *samples):
    """One of the JSON values, with a part replaced or left out."""
    whole = [copy.deepcopy(draw(st.sampled_from(samples)))]
    *parents, last = draw(st.sampled_from(list(paths(whole))))
    parent = whole
    for step in parents:
        parent = parent[step]
    if parents and draw(st.integers(0, 5)) == 5:
        del parent[last]
    else:
        parent[last] = draw(st.sampled_from(_ODD_VALUES))
    return whole[0]


@st.composite
def pieces_of(draw, data):
    """As a connection might deliver it."""
    cuts = sorted({0, len(data), *draw(st.lists(st.integers(0, len(data)), max_size=4))})
    return [data[start:end] for start, end in pairwise(cuts)]


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


def assert_in_our_words(error):
    """Pydantic passes on the text of any `ValueError`, such as one of Python's own."""
    messages = [problem.message for problem in error.problems]
    foreign = re.compile(r"int\(\)|integer string|Input should|Value error|could not convert")
    assert messages
    assert [each for each in messages if foreign.search(each) or len(each) > 1000] == []
