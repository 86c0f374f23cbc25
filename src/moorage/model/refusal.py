"""A place that was asked for a job or a machine, and said no."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Refusal:
    place: str
    """The name of an instance or a cluster, or one of a listing's `places`."""
    message: str
    awaits_room: bool = False
    """The cluster looked full to us too, so we will see when that changes."""
