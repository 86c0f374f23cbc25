"""The clusters and clouds that one project may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView


@dataclass(frozen=True, slots=True)
class Backends:
    clusters: Mapping[str, ClusterView]
    """By region."""
    clouds: Mapping[str, CloudView]
    """By backend."""

    @property
    def names(self) -> list[str]:
        return sorted({*self.clouds, *(cluster.backend for cluster in self.clusters.values())})

    def regions_of(self, backend: str) -> Mapping[str, Sequence[str]]:
        """Each with its zones. Empty while they are unknown."""
        if cloud := self.clouds.get(backend):
            return cloud.catalog.zones if cloud.catalog else {}
        return {region: () for region, each in self.clusters.items() if each.backend == backend}
