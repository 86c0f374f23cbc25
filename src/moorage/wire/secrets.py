"""A project's secrets."""

from typing_extensions import TypedDict


class Secret(TypedDict):
    id: str
    name: str
    value: str | None
    """Only `secrets/get` has it."""
