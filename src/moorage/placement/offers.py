"""What a job could run on, for listing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice

from moorage.model.fleet import Fleet
from moorage.model.shape import Share
from moorage.placement.cloud_offers import CloudOffers
from moorage.placement.cloud_survey import CloudSurvey
from moorage.placement.cluster_offers import node_offers, nodes_on_offer
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.draft import NOT_YET
from moorage.placement.fit import Fits
from moorage.placement.inventory import Condition, Horizon, Host, Inventory, Pool
from moorage.placement.listing import Offer, Offers, View
from moorage.placement.request import Request
from moorage.placement.survey import Group, Survey, claimed_blocks
from moorage.placement.upkeep import own_surveys
from moorage.spec.fleet import Fleet as FleetConfiguration

_MOST_FOR_LATER_JOBS = 50_000

# A listing shows all that the backends have, whatever fleets there are.
_UNBOUNDED = Fleet("", "", "", FleetConfiguration.model_construct(spot_policy="auto"), NOT_YET)


def list_offers(
    inventory: Inventory, pools: Sequence[Pool], request: Request, view: View
) -> tuple[Offers, ...]:
    """For each job, what suits it: usable offers first, as `place` ranks them."""
    surveys = [Survey(pool, request, with_pods=True) for pool in pools]
    elastic = [pool for pool in pools if pool.fleet.is_elastic]
    if view.for_listing and request.fleets is None:
        elastic = [Pool(_UNBOUNDED)]
    backends = inventory.backends_of(request.project_id)
    clusters = [
        [ClusterSurvey(cluster, pool.fleet, request) for pool in elastic]
        for cluster in backends.clusters.values()
    ]
    for_sale = backends.clouds.values() if request.may_launch and not view.without_clouds else ()
    clouds = [CloudSurvey(cloud, pool, request) for cloud in for_sale for pool in elastic]

    @cache
    def listed(kind: int, limit: int) -> Offers:
        new = CloudOffers(clouds, kind)
        return _offers(surveys, clusters, new, kind, replace(view, limit=limit))

    share = min(view.limit, _MOST_FOR_LATER_JOBS // len(request.jobs))
    return tuple(
        listed(kind, share if job else view.limit) for job, kind in enumerate(request.jobs)
    )


def _offers(
    surveys: Iterable[Survey],
    clusters: Iterable[Sequence[ClusterSurvey]],
    new: CloudOffers,
    kind: int,
    view: View,
) -> Offers:
    found: list[tuple[Survey, Group, Fits, str]] = []
    for survey in surveys:
        for group in survey.groups:
            outcomes = group.suitability.outcomes
            if outcomes and isinstance(fits := outcomes[kind], Fits):
                found.append((survey, group, fits, _availability(group, kind, view)))

    def order(entry: tuple[Survey, Group, Fits, str]) -> tuple[float, ...]:
        _, group, _, availability = entry
        price, *rest = group.rank(Horizon.NOW)
        return (availability != "idle", -price if view.dearest_first else price, *rest)

    def of_instances(*, idle: bool) -> Iterator[Offer]:
        for survey, group, fits, availability in sorted(found, key=order):
            for host in survey.hosts(group) if (availability == "idle") == idle else ():
                share = _share(host, fits, view)
                yield Offer(host.instance.listing, host.instance.name, share, availability)

    prices = [group.standing.listing.price_microdollars for _, group, _, _ in found] + new.dearest
    total = new.total + sum(len(group.nums) for _, group, _, _ in found)
    of_nodes = []
    for through_each_fleet in clusters:
        listed: set[str] = set()
        for cluster in through_each_fleet:
            nodes = [n for n in nodes_on_offer(cluster, kind, view) if n.name not in listed]
            listed.update(node.name for node in nodes)
            of_nodes.append(node_offers(cluster, kind, nodes, view))
        total += len(listed)
    offers = chain(of_instances(idle=True), *of_nodes, new.in_order(view), of_instances(idle=False))
    return Offers(
        tuple(islice(offers, view.limit)), total, max(prices, default=0 if total else None)
    )


def _availability(group: Group, kind: int, view: View) -> str:
    if group.standing.condition not in (Condition.READY, Condition.BOOTING):
        return "not_available"
    return "idle" if group.soonest[kind] == Horizon.NOW and not view.all_busy else "busy"


def _share(host: Host, fits: Fits, view: View) -> Share:
    shape = host.instance.shape
    assert shape is not None
    if view.whole or (view.for_listing and shape.per_device):
        horizon = Horizon.NOW if view.unallocated else Horizon.EMPTY
        return shape.share(host.available(shape.blocks, horizon))
    blocks = claimed_blocks(host, fits, Horizon.NOW)
    if len(blocks) < sum(claim.count for claim in fits.claims):
        blocks = claimed_blocks(host, fits, Horizon.EMPTY)
    return shape.share(blocks)


def own_offers(
    inventory: Inventory, project_id: str, configuration: FleetConfiguration
) -> tuple[Offers, str | None]:
    """What a fleet could launch, and if that is nothing, why."""
    fleet = replace(_UNBOUNDED, project_id=project_id, configuration=configuration)
    surveys = own_surveys(inventory, Pool(fleet))
    new, view = CloudOffers(surveys, 0), View(whole=True)
    offers = Offers(
        tuple(islice(new.in_order(view), view.limit)), new.total, max(new.dearest, default=None)
    )
    findings = (survey.finding([0]) for survey in surveys if not new.total)
    causes = [
        f"{each.cloud.backend}: {each.misfits.in_words()}" for each in findings if each.misfits
    ]
    return offers, f"It could launch nothing. {'; '.join(causes)}." if causes else None
