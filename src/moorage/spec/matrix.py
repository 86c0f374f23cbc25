"""A sweep's variables, each with the values that it takes."""

from math import prod
from typing import Annotated

from pydantic import AfterValidator, Field

from moorage.spec.errors import show
from moorage.spec.scalars import matching, read_with

MAX_MEMBERS = 1000


def _text(value: object) -> object:
    """A file's values are text already. Those from JSON and Python need not be."""
    return show(value) if isinstance(value, bool) else value


def _entries(value: object) -> object:
    return {} if value == "" else value


def _within_size(matrix: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    if (size := prod(map(len, matrix.values()))) > MAX_MEMBERS:
        count = f"{size:,}" if size < 10**9 else "billions of"
        raise ValueError(f"it has {count} combinations, and a sweep may have {MAX_MEMBERS:,}")
    return matrix


_Name = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
_Values = Annotated[
    tuple[Annotated[str, read_with(_text, str | float | bool | None)], ...], Field(min_length=1)
]
Matrix = Annotated[
    dict[_Name, _Values],
    Field(min_length=1),
    AfterValidator(_within_size),
    read_with(_entries, dict[_Name, _Values]),
]
