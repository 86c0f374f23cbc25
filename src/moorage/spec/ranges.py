"""Inclusive ranges: `4`, `0..8`, `2..` and `..8`."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from moorage.spec.base import Model
from moorage.spec.errors import Problem
from moorage.spec.scalars import Count, Size, format_size, is_word

Amount = TypeVar("Amount", int, float)


def range_ends(shorthand: object) -> dict[str, object]:
    """Split a range into its ends, which are left for their own types to parse."""
    if not isinstance(shorthand, str) or ".." not in shorthand:
        return {"min": shorthand, "max": shorthand}
    low, _, high = shorthand.replace(" ", "").partition("..")
    return {"min": low or None, "max": high or None}


class Range(Model, Generic[Amount]):
    """Whole numbers are counts and floats are sizes in GB."""

    shorthand = ("string", "number")

    min: Amount | None = None
    max: Amount | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, Range):
            return dict(value)
        return range_ends(value) if is_word(value) else value

    def conflicts(self) -> Iterator[Problem]:
        if self.min is None and self.max is None:
            yield Problem((), "a range needs at least one end")
        elif self.min is not None and self.max is not None and self.min > self.max:
            yield Problem((), f"the range {self} is empty: its lower end is above its upper end")

    def __contains__(self, amount: float) -> bool:
        above_min = self.min is None or amount >= self.min
        return above_min and (self.max is None or amount <= self.max)

    def __eq__(self, other: object) -> bool:
        # The subclasses differ only in how they read their ends.
        return isinstance(other, Range) and (self.min, self.max) == (other.min, other.max)

    def __hash__(self) -> int:
        return hash((self.min, self.max))

    def __str__(self) -> str:
        low, high = _format(self.min), _format(self.max)
        return low if low == high else f"{low}..{high}"


class CountRange(Range[int]):
    """A range of whole numbers."""

    written_as = "a number or a range such as 2..8"

    min: Count | None = None
    """The lower end. Open if unset."""
    max: Count | None = None
    """The upper end. Open if unset."""


class SizeRange(Range[float]):
    """A range of sizes."""

    written_as = "a size or a range such as 16GB..80GB"

    min: Size | None = None
    """The lower end. Open if unset."""
    max: Size | None = None
    """The upper end. Open if unset."""


def _format(end: float | None) -> str:
    if end is None:
        return ""
    return format_size(end) if isinstance(end, float) else str(end)
