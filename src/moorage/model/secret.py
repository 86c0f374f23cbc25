"""A value that jobs may use and listings never show."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Secret:
    id: str
    project_id: str
    name: str
    sealed_value: str
