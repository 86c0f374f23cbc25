"""Ours: what cloud instances have cost."""

from typing import Literal

from typing_extensions import TypedDict

CostsBy = Literal["user", "fleet", "run"]


class CostRow(TypedDict):
    name: str | None
    """None for idle time, which is no user's or run's."""
    used: float
    """In dollars, like the rest: for the blocks that jobs held."""
    idle: float
    total: float


class Costs(TypedDict):
    since: str | None
    until: str
    by: CostsBy
    rows: list[CostRow]
    """The dearest first."""
    total: float
    hourly: float
    """What the present instances cost."""
