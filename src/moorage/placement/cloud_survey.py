"""One cloud as one request sees it, through one fleet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from moorage.model.cloud import CloudOffer
from moorage.model.fleet import Instance, Listing
from moorage.model.refusal import Refusal
from moorage.model.rental import Rental
from moorage.placement.cloud_search import Found, Wish, search, shape_for
from moorage.placement.clouds import CloudView
from moorage.placement.draft import stand_in
from moorage.placement.fit import Misfits, Room, Runtime, out_of_reach
from moorage.placement.inventory import Condition, Horizon, Host, Pool
from moorage.placement.request import Filters, Request, filters_of
from moorage.placement.survey import Pick, claimed_blocks, is_doomed, runtime_in

MOST_REFUSALS = 50

# Where new hosts turn a job down too, more of them would only cost more.
_MOST_HOSTS_REFUSING = 3


class CloudHoldup(Enum):
    NOT_YET_SEEN = auto()
    ZONE_IN_DOUBT = auto()
    TIED_TO_ZONE = auto()
    KEPT_IN_ZONE = auto()
    """Tied to it for good, since the fleet's `nodes` never lets it empty."""
    UNUSABLE = auto()
    NO_OFFERS = auto()
    REFUSED = auto()


@dataclass(frozen=True, slots=True)
class CloudFinding:
    cloud: CloudView
    holdup: CloudHoldup | None
    misfits: Misfits | None = None
    refusals: tuple[Refusal, ...] = ()


@dataclass(frozen=True, slots=True)
class Purchase:
    instances: tuple[Instance, ...]
    """Not rows yet: their ids and times are stand-ins."""
    picks: Mapping[int, Pick]
    """By the job's place in the request."""

    @property
    def price_microdollars(self) -> int:
        return sum(instance.listing.price_microdollars for instance in self.instances)


class CloudSurvey:
    def __init__(self, cloud: CloudView, pool: Pool, request: Request) -> None:
        self.cloud = cloud
        self._pool = pool
        self._request = request
        self._refused = {refusal.place for refusal in request.refusals}
        fleet = pool.fleet.configuration
        self.wishes = [
            Wish(
                resources=need.resources,
                bounds=fleet.resources,
                filters=(need.filters, filters_of(fleet), *self._given_zones()),
                division=fleet.blocks,
                runtime=runtime_in(pool.fleet, need),
                whole=request.is_gang,
            )
            for need in request.kinds
        ]

    def found(self, kind: int) -> Found:
        site = self._request.volume_site
        if site and site.backend != self.cloud.backend:
            return Found((), {}, misfits=out_of_reach(Listing(self.cloud.backend, "", ""), site))
        return search(self.cloud, self.wishes[kind]) if self.cloud.catalog else Found((), {})

    def listing_of(self, offer: CloudOffer, zone: str, found: Found) -> Listing:
        where = (self.cloud.backend, offer.region, offer.instance_type)
        return Listing(*where, offer.price_microdollars, zone, offer.is_spot, found.reservation)

    def purchase(self, jobs: Sequence[int], *, despite_refusals: bool = False) -> Purchase | None:
        """The cheapest new instances for those jobs, whatever `nodes.max` says."""
        if not despite_refusals and (self._has_given_up() or self._is_zone_in_doubt()):
            return None
        kinds = list(dict.fromkeys(self._request.jobs[job] for job in jobs))
        refused = set() if despite_refusals else self._refused
        stand_together = self._pool.fleet.configuration.placement == "cluster"
        zones: Sequence[str | None] = [None]
        if stand_together and len(kinds) > 1:
            zones = list(dict.fromkeys(zone for _, zone in self._open(kinds[0], refused, None)))
        for zone in zones:
            chosen = {kind: next(self._open(kind, refused, zone), None) for kind in kinds}
            if all(chosen.values()):
                return self._order(jobs, {kind: each for kind, each in chosen.items() if each})
        return None

    def finding(self, jobs: Sequence[int]) -> CloudFinding:
        cloud, fleet = self.cloud, self._pool.fleet.configuration
        lists = (fleet.backends, *(need.filters.backends for need in self._request.kinds))
        if any(names is not None and cloud.backend not in names for names in lists):
            return CloudFinding(cloud, CloudHoldup.NO_OFFERS)
        if cloud.catalog is None:
            return CloudFinding(
                cloud, CloudHoldup.UNUSABLE if cloud.fault else CloudHoldup.NOT_YET_SEEN
            )
        if self._is_zone_in_doubt() and not self._has_given_up():
            return CloudFinding(cloud, CloudHoldup.ZONE_IN_DOUBT)
        if self.purchase(jobs):
            return CloudFinding(cloud, None)
        if self.purchase(jobs, despite_refusals=True):
            refusals = (*self._request.turned_down, *self._request.refusals)
            return CloudFinding(cloud, CloudHoldup.REFUSED, refusals=refusals)
        if self._pool.hosts and fleet.placement == "cluster":
            when_empty = CloudSurvey(cloud, Pool(self._pool.fleet), self._request)
            if when_empty.purchase(jobs, despite_refusals=True):
                if fleet.nodes and fleet.nodes.min:
                    return CloudFinding(cloud, CloudHoldup.KEPT_IN_ZONE)
                return CloudFinding(cloud, CloudHoldup.TIED_TO_ZONE)
        causes = (self.found(self._request.jobs[job]).misfits for job in jobs)
        return CloudFinding(cloud, CloudHoldup.NO_OFFERS, next(filter(None, causes), None))

    def _given_zones(self) -> Iterator[Filters]:
        """That of its volumes, and that of the instances which a new one must stand with."""
        if site := self._request.volume_site:
            yield Filters(availability_zones=(site.zone,))
        if self._pool.fleet.configuration.placement == "cluster":
            for (listing, _), alike in self._pool.groups.items():
                if listing.zone and any(each.condition is not Condition.LEAVING for each in alike):
                    yield Filters(backends=(listing.backend,), availability_zones=(listing.zone,))

    def _is_zone_in_doubt(self) -> bool:
        """A launch that is likely to be refused too must not tie the fleet to its zone."""
        if not self._refused or self._pool.fleet.configuration.placement != "cluster":
            return False
        hosts = (h for h in self._pool.hosts.values() if h.condition is not Condition.LEAVING)
        return any(is_doomed(host.instance, self._refused) for host in hosts)

    def _has_given_up(self) -> bool:
        by_hosts = len(self._request.turned_down)
        has_tried_enough = len(self._refused) >= MOST_REFUSALS or by_hosts >= _MOST_HOSTS_REFUSING
        return has_tried_enough or self.cloud.backend in self._refused

    def _open(
        self, kind: int, refused: set[str], only: str | None
    ) -> Iterator[tuple[CloudOffer, str]]:
        found = self.found(kind)
        for offer in found.offers:
            for zone in found.zones[offer.region]:
                if only in (None, zone) and (
                    not refused or refused.isdisjoint(self.listing_of(offer, zone, found).places)
                ):
                    yield offer, zone

    def _order(self, jobs: Sequence[int], chosen: Mapping[int, tuple[CloudOffer, str]]) -> Purchase:
        fleet, nums = self._pool.fleet, self._pool.free_nums()
        instances: list[Instance] = []
        picks: dict[int, Pick] = {}
        for kind, (offer, zone) in chosen.items():
            found, wish = self.found(kind), self.wishes[kind]
            suited = shape_for(offer.size, found.disk_bytes, wish)
            assert suited is not None
            shape, fits = suited
            listing = self.listing_of(offer, zone, found)
            hardware = offer.size.as_hardware(found.disk_bytes)
            room, taken = Room([0]), set[int]()
            port = self._request.port if wish.runtime is Runtime.PROCESS else None
            for job in (job for job in jobs if self._request.jobs[job] == kind):
                while not room.take(fits, port):
                    new = stand_in(fleet, next(nums), listing, wish.division)
                    instances.append(replace(new, hardware=hardware, rental=Rental()))
                    room, taken = Room([len(shape.blocks)]), set()
                blocks = claimed_blocks(Host(instances[-1]), fits, Horizon.NOW, taken)
                taken.update(blocks)
                picks[job] = Pick(instances[-1], blocks, port)
        return Purchase(tuple(instances), picks)
