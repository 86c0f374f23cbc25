"""Ours: where every GPU is."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

FREE = -1

Condition = Literal["ready", "starting", "draining", "lost", "unfit"]


class Holder(TypedDict):
    kind: Literal["run", "stopping", "reserved", "foreign"]
    """A reserved cell is idle, and kept for a waiting run. A foreign one is not this project's."""
    name: str
    user: str | None


class Fit(TypedDict):
    verdict: Literal["room", "blocked", "never"]
    """For one job of the run. A blocked node could hold it at another time."""
    reason: str


class Node(TypedDict):
    name: str
    condition: Condition
    message: str | None
    gpu: str | None
    """Its model and memory."""
    cpus: int
    cells: list[int]
    """One for each GPU, or without GPUs for each block: an index into `holders`, or -1 if free."""
    fit: NotRequired[Fit]


class Group(TypedDict):
    kind: Literal["fleet", "cluster"]
    """A cluster's nodes are listed once, whichever fleets use them."""
    name: str
    backend: str
    message: str | None
    nodes: list[Node]


class Capacity(TypedDict):
    groups: list[Group]
    holders: list[Holder]
