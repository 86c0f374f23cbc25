"""What a series of answers says about a replica."""

from dataclasses import dataclass, replace
from typing import Self

MISSES_ALLOWED = 2
"""In a row, by a replica that takes requests. One slow answer under load must not take it out."""


@dataclass(frozen=True, slots=True)
class ProbeRecord:
    """How a replica has done with one of its probes."""

    is_passing: bool
    streak: int = 0
    misses: int = 0
    fault: str | None = None

    def after(self, fault: str | None, *, ready_after: int, is_serving: bool) -> Self:
        if fault is None:
            streak = self.streak + 1
            is_passing = self.is_passing or streak >= ready_after
            return replace(self, is_passing=is_passing, streak=streak, misses=0, fault=None)
        is_passing = self.is_passing and is_serving and self.misses < MISSES_ALLOWED
        return replace(self, is_passing=is_passing, streak=0, misses=self.misses + 1, fault=fault)
