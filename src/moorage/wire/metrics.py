"""What a job uses."""

from typing_extensions import TypedDict


class Metric(TypedDict):
    """Newest first."""

    name: str
    timestamps: list[str]
    values: list[int]


class JobMetrics(TypedDict):
    metrics: list[Metric]
