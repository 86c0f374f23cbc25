"""Ours: GPU hours and cost over time. Each list of amounts has one for each period."""

from typing_extensions import TypedDict


class UserUsage(TypedDict):
    user: str
    gpu_hours: list[float]
    cost: list[float]
    """In dollars, for the blocks of cloud instances that their jobs held."""


class Usage(TypedDict):
    users: list[UserUsage]
    """By name. Those who used nothing are left out."""
    idle_cost: list[float]
    """For the time, and the blocks, that no job held."""
