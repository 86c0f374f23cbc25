"""A cloud's catalog as offers."""

import heapq
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from moorage.model.cloud import CloudOffer, MachineSize
from moorage.model.shape import Share
from moorage.placement.cloud_search import Wish, shape_for
from moorage.placement.cloud_survey import CloudSurvey
from moorage.placement.listing import Offer, View


class CloudOffers:
    """What some fleets could launch for one kind of job, each offer once."""

    def __init__(self, surveys: Sequence[CloudSurvey], kind: int) -> None:
        self._kind = kind
        self._surveys = surveys
        lists = [survey.found(kind).offers for survey in surveys]
        self.total = len(lists[0]) if len(lists) == 1 else len(set(map(id, chain(*lists))))
        self.dearest = [offers[-1].price_microdollars for offers in lists if offers]

    def in_order(self, view: View) -> Iterator[Offer]:
        listed: set[int] = set()
        each_fleets = (self._of(survey, view) for survey in self._surveys)
        for offer, survey in heapq.merge(*each_fleets, key=_price, reverse=view.dearest_first):
            if id(offer) not in listed:
                listed.add(id(offer))
                found = survey.found(self._kind)
                share = _share(offer.size, found.disk_bytes, survey.wishes[self._kind], view.whole)
                listing = survey.listing_of(offer, "", found)
                yield Offer(
                    listing, offer.instance_type, share, "available", found.zones[offer.region]
                )

    def _of(self, survey: CloudSurvey, view: View) -> Iterator[tuple[CloudOffer, CloudSurvey]]:
        offers = survey.found(self._kind).offers
        return ((offer, survey) for offer in (reversed(offers) if view.dearest_first else offers))


def _price(entry: tuple[CloudOffer, CloudSurvey]) -> int:
    return entry[0].price_microdollars


@lru_cache(maxsize=1024)
def _share(size: MachineSize, disk_bytes: int, wish: Wish, whole: bool) -> Share:
    suited = shape_for(size, disk_bytes, wish)
    assert suited is not None
    shape, fits = suited
    return shape.share(shape.blocks if whole else range(fits.claims[0].count))
