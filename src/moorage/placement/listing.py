"""What a list of offers is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.model.fleet import Listing
from moorage.model.shape import Share


@dataclass(frozen=True, slots=True)
class View:
    """How offers are listed. None of this reaches a decision."""

    limit: int = 50
    dearest_first: bool = False
    whole: bool = False
    """Each machine's full size, not the part that the job would take."""
    unallocated: bool = False
    """Less what jobs hold."""
    for_listing: bool = False
    """No job is being planned, so a machine that is given out by the core shows whole."""
    all_busy: bool = False
    without_clouds: bool = False


@dataclass(frozen=True, slots=True)
class Offer:
    listing: Listing
    name: str
    """Of the instance, or of a cluster's node."""
    share: Share
    availability: str
    zones: Sequence[str] = ()
    """Where a new instance could be launched."""


@dataclass(frozen=True, slots=True)
class Offers:
    first: tuple[Offer, ...]
    total: int
    max_price_microdollars: int | None
