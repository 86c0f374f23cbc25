"""The body of every refusal."""

from typing import NotRequired

from typing_extensions import TypedDict

FORBIDDEN = "forbidden"
NOT_FOUND = "resource_not_exists"


class Detail(TypedDict):
    """dstack's client fails on any further key here."""

    msg: str
    code: str


class FieldProblem(TypedDict):
    path: list[str | int]
    message: str


class Refusal(TypedDict):
    detail: list[Detail]
    problems: NotRequired[list[FieldProblem]]
    """Ours: the fields of the configuration that are to blame."""
