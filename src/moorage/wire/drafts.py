"""Ours: what the YAML of a run amounts to."""

from typing_extensions import TypedDict

from moorage.wire.runs import RunSpec


class LineProblem(TypedDict):
    line: int | None
    """From 1."""
    field: str
    """Such as `files[0].path`. Empty if no one field is to blame."""
    message: str


class Draft(TypedDict):
    run_spec: RunSpec | None
    """None if there are errors."""
    errors: list[LineProblem]
    warnings: list[LineProblem]
