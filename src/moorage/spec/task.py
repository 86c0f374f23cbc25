"""`type: task`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from moorage.spec.base import exclusive, is_unset
from moorage.spec.errors import Problem
from moorage.spec.matrix import Matrix
from moorage.spec.ports import Port
from moorage.spec.runs import BaseRun, Group, name_groups, repeated_group_names
from moorage.spec.scalars import PositiveCount


class NodeGroup(Group):
    """Identical nodes within a task whose nodes differ."""

    nodes: PositiveCount = 1
    """How many."""
    ports: tuple[Port, ...] = ()
    """Ports to forward while attached."""


NodeGroups = Annotated[tuple[NodeGroup, ...], Field(min_length=1), BeforeValidator(name_groups)]


class Task(BaseRun):
    """Commands that run to completion, on one node or several."""

    hints = {**BaseRun.hints, "replicas": 'A task has "nodes".'}

    type: Literal["task"] = "task"
    commands: tuple[str, ...] = ()
    """Shell commands. They share one shell, and the first that fails ends the job. This or `image`
    is required."""
    ports: tuple[Port, ...] = ()
    """Ports to forward while attached."""
    nodes: PositiveCount | None = None
    """How many jobs start together; the first is the master. 1 if unset."""
    groups: NodeGroups | None = None
    """Nodes that differ. Not with `nodes`, `commands`, `ports` or `entrypoint`."""
    matrix: Matrix | None = Field(default=None, exclude_if=is_unset)
    """Variables, each with a list of values. It makes a sweep, with one member for each
    combination, at most 1,000. Not with `schedule`. Moorage only."""
    max_parallel: PositiveCount | None = Field(default=None, exclude_if=is_unset)
    """How many members of a sweep may be under way at a time. All if unset. Moorage only."""

    @property
    def group_sizes(self) -> list[int]:
        """How many nodes each group has. A task without groups is one."""
        return [group.nodes or 1 for group in self.groups or (self,)]

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        yield from exclusive(self, "schedule", "matrix")
        if self.max_parallel and not self.matrix:
            yield Problem(("max_parallel",), 'needs "matrix"')
        for name in self.matrix or ():
            if name in self.env:
                yield Problem(("matrix", name), 'is also set in "env"')
        if self.groups is None:
            if not self.commands and not self.image:
                yield Problem((), 'a task needs "commands" or "image"')
            return
        yield from exclusive(self, "groups", "nodes", "commands", "ports", "entrypoint")
        yield from repeated_group_names(self.groups)
        for index, group in enumerate(self.groups):
            if not group.commands and not self.image:
                yield Problem(("groups", index), 'needs "commands", or "image" at the top level')
