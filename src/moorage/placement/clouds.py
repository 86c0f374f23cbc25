"""Our snapshot of what a cloud sells."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from moorage.model.cloud import Catalog, CloudOffer, MachineSize

T = TypeVar("T")

_SEARCHES_KEPT = 32


class CloudView:
    """It is never stored, and changes outside any transaction."""

    def __init__(self, backend: str, projects: Collection[str]) -> None:
        self.backend = backend
        self.projects = projects
        """The names of those that may use it."""
        self.catalog: Catalog | None = None
        self.fault: str | None = None
        self.sizes: Sequence[MachineSize] = ()
        self.offers: Sequence[tuple[int, CloudOffer]] = ()
        """Cheapest first, each with the index of its size."""
        self._searches: OrderedDict[Hashable, Any] = OrderedDict()

    def put(self, catalog: Catalog) -> None:
        if self.catalog is None or self.catalog.offers is not catalog.offers:
            indexes: dict[MachineSize, int] = {}
            order = attrgetter("price_microdollars", "region", "instance_type")
            ordered = sorted(catalog.offers, key=order)
            self.offers = [(indexes.setdefault(o.size, len(indexes)), o) for o in ordered]
            self.sizes = list(indexes)
        self.catalog, self.fault = catalog, None
        self._searches.clear()

    def remembered(self, key: Hashable, search: Callable[[], T]) -> T:
        """A waiting run asks the same in every cycle."""
        if key not in self._searches:
            self._searches[key] = search()
            if len(self._searches) > _SEARCHES_KEPT:
                self._searches.popitem(last=False)
        self._searches.move_to_end(key)
        found: T = self._searches[key]
        return found
