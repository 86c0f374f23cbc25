"""A fleet that creates its instances, as one request sees it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from moorage.model.fleet import Instance
from moorage.placement.berths import InTheWay, crowding
from moorage.placement.cloud_survey import CloudFinding, CloudHoldup, CloudSurvey, Purchase
from moorage.placement.cluster_survey import ClusterSurvey, Finding, Holdup
from moorage.placement.inventory import Condition, Horizon, Inventory
from moorage.placement.outcomes import Bar, FleetReport, Order, Placed, Source, Verdict, Want
from moorage.placement.request import Request
from moorage.placement.survey import Spot, Survey

_CLOUD_VERDICTS = {
    CloudHoldup.NOT_YET_SEEN: Verdict.RELEASING,
    CloudHoldup.ZONE_IN_DOUBT: Verdict.RELEASING,
    CloudHoldup.TIED_TO_ZONE: Verdict.BUSY,
    CloudHoldup.UNUSABLE: Verdict.BUSY,
    CloudHoldup.REFUSED: Verdict.BUSY,
    CloudHoldup.KEPT_IN_ZONE: Verdict.NEVER,
    CloudHoldup.NO_OFFERS: Verdict.NEVER,
}
_CLUSTER_VERDICTS = {
    None: Verdict.RELEASING,
    Holdup.NOT_YET_SEEN: Verdict.RELEASING,
    Holdup.ANOTHER_GANG: Verdict.RELEASING,
    Holdup.OUR_JOBS_STOPPING: Verdict.RELEASING,
    Holdup.REFUSED: Verdict.BUSY,
    Holdup.UNREACHABLE: Verdict.BUSY,
    Holdup.NODES_AWAY: Verdict.BUSY,
    Holdup.OUR_JOBS: Verdict.BUSY,
    Holdup.EXCLUDED: Verdict.NEVER,
    Holdup.MODELS_UNSEEN: Verdict.NEVER,
    Holdup.TOO_SMALL: Verdict.NEVER,
}
_WITHHELD = {InTheWay.OUR_JOBS: Holdup.OUR_JOBS, InTheWay.STOPPING_JOBS: Holdup.OUR_JOBS_STOPPING}
_OF_OUR_MAKING = (None, Holdup.ANOTHER_GANG, *_WITHHELD.values())


class ElasticSurvey:
    """For a run that the fleet's present hosts can't hold whole."""

    def __init__(
        self, inventory: Inventory, hosts: Survey, request: Request, bar: Bar | None
    ) -> None:
        self._inventory = inventory
        self._hosts = hosts
        self._pool = pool = hosts.pool
        self._request = request
        backends = inventory.backends_of(request.project_id)
        clusters = () if bar else backends.clusters.values()
        self._clusters = [ClusterSurvey(cluster, pool.fleet, request) for cluster in clusters]
        clouds = backends.clouds.values() if request.may_launch and not bar else ()
        self._clouds = [CloudSurvey(cloud, pool, request) for cloud in clouds]
        self._crowding = cache(partial(crowding, inventory, pool))

    def usable_clusters(self) -> list[ClusterSurvey]:
        """Only our own commitments withhold a run from them."""
        if self._excess(len(self._request.jobs)) > 0:
            return []
        return [survey for survey in self._clusters if self._holdup(survey) is None]

    def order(self, survey: ClusterSurvey, *, keeps_its_place: bool) -> Order:
        found = self._crowding(survey)
        demands = survey.demands_of_jobs(keeps_its_place=keeps_its_place)
        steered = tuple(replace(demand, avoided_nodes=found.avoided) for demand in demands)
        return Order(survey, steered, found.berths)

    def with_new_instances(self) -> Placed | None:
        """Reuse all that it can, and launch the rest."""
        spots = self._hosts.assign(Horizon.NOW)
        purchase = self._cheapest(_without_host(spots))
        if purchase is None or self._excess(len(purchase.instances)) > 0:
            return None
        reused = iter(self._hosts.picks(spots, Horizon.NOW))
        picks = (next(reused) if spot else purchase.picks[job] for job, spot in enumerate(spots))
        return Placed(self._pool.fleet, tuple(picks), launches=purchase.instances)

    def report(self, of_hosts: FleetReport) -> FleetReport:
        """The best prospect among its hosts, its clouds and its clusters."""
        spots = self._hosts.assign(Horizon.SOON)
        jobs = _without_host(spots)
        clouds = [cloud.finding(jobs) for cloud in self._clouds if jobs]
        clouds.sort(key=_hope_in_cloud, reverse=True)
        findings = {survey: self._finding(survey) for survey in self._clusters}
        clusters = sorted(findings, key=lambda each: _hope_on_cluster(findings[each]), reverse=True)

        report = replace(
            of_hosts,
            findings=tuple(findings[each] for each in clusters),
            clouds=tuple(clouds),
            instances=len(self._pool.hosts) + self._pool.ordered,
        )
        prospects = [report]
        if clouds and clouds[0].holdup:
            verdict = _CLOUD_VERDICTS[clouds[0].holdup]
            prospects.insert(0, replace(report, verdict=verdict, source=Source.CLOUD))
        elif clouds:
            prospects.append(self._with_launches(report, spots))
        if clusters:
            prospects.append(self._on_cluster(report, clusters[0]))
        return max(prospects, key=self._hope)

    def _hope(self, report: FleetReport) -> tuple[Verdict, bool]:
        """A gang takes whole instances, so any place will do, and not only a host that suits."""
        is_better = self._request.is_gang or not report.awaited
        return (report.verdict, report.verdict is Verdict.BUSY and bool(report.want) and is_better)

    def _finding(self, survey: ClusterSurvey) -> Finding:
        finding = survey.finding(self._holdup(survey))
        if finding.holdup is not Holdup.OUR_JOBS:
            return finding
        suiting = {name for names in survey.names for name in names}
        kept = tuple(name for name in self._crowding(survey).avoided if name in suiting)
        return replace(finding, kept_nodes=kept)

    def _on_cluster(self, report: FleetReport, survey: ClusterSurvey) -> FleetReport:
        finding, jobs = report.findings[0], len(self._request.jobs)
        under_ceiling = self._under_ceiling(report, jobs, ())
        verdict = min(_CLUSTER_VERDICTS[finding.holdup], under_ceiling.verdict)
        if finding.holdup not in _OF_OUR_MAKING:
            return replace(report, verdict=verdict, source=Source.CLUSTER)
        found = self._crowding(survey)
        is_enough = not survey.cluster.is_batch and found.in_the_way is not InTheWay.OTHERS
        on_nodes = survey if is_enough and survey.has_fixed_nodes else None
        return replace(
            under_ceiling,
            verdict=verdict,
            source=Source.CLUSTER,
            awaited=(),
            berths=found.berths,
            want=self._want(Want(jobs, on_nodes, is_enough)),
        )

    def _want(self, want: Want) -> Want | None:
        return want if self._pool.fleet.has_queue else None

    def _with_launches(self, report: FleetReport, spots: Sequence[Spot | None]) -> FleetReport:
        """A cloud has what its hosts lack, even once the jobs that are stopping have gone."""
        purchase = self._cheapest(_without_host(spots))
        assert purchase is not None
        report = self._under_ceiling(report, len(purchase.instances), spots)
        if report.verdict is Verdict.RELEASING:
            awaited = self._hosts.picks(spots, Horizon.SOON)
            return replace(report, awaited=awaited, want=self._want(Want(report.needed)))
        places = len((self._cheapest(range(len(spots))) or purchase).instances)
        most = self._pool.ceiling
        verdict = Verdict.BUSY if most is None or places <= most else Verdict.NEVER
        return replace(report, verdict=verdict, want=self._want(Want(places)))

    def _under_ceiling(
        self, report: FleetReport, needed: int, spots: Sequence[Spot | None]
    ) -> FleetReport:
        """Whether `nodes.max` allows so many more, if idle ones that the run can't use make way."""
        excess, most = self._excess(needed), self._pool.ceiling
        used = {spot.num for spot in spots if spot}
        leaving, emptying = 0, 0
        idle: list[Instance] = []
        for num, host in self._pool.hosts.items() if excess > 0 else ():
            is_busy = not all(holder.is_stopping for holder in host.holders.values())
            if is_busy or host.promised or num in used:
                continue
            if host.condition is Condition.LEAVING:
                leaving += 1
            elif host.holders:
                emptying += 1
            elif not any(refusal.place == host.instance.name for refusal in self._request.refusals):
                idle.append(host.instance)
        if excess > leaving + emptying + len(idle):
            is_possible = most is not None and needed <= most
            verdict = Verdict.BUSY if is_possible else Verdict.NEVER
            return replace(report, verdict=verdict, source=Source.CEILING, needed=needed)
        displaced = tuple(idle[: max(excess - leaving - emptying, 0)])
        source = Source.CEILING if excess > 0 else Source.HOSTS
        return replace(
            report, verdict=Verdict.RELEASING, source=source, needed=needed, displaced=displaced
        )

    def _cheapest(self, jobs: Sequence[int]) -> Purchase | None:
        purchases = filter(None, (cloud.purchase(jobs) for cloud in self._clouds))
        return min(purchases, key=lambda purchase: purchase.price_microdollars, default=None)

    def _excess(self, needed: int) -> int:
        most = self._pool.ceiling
        return 0 if most is None else len(self._pool.hosts) + self._pool.ordered + needed - most

    def _holdup(self, survey: ClusterSurvey) -> Holdup | None:
        is_open = survey.holdup in (None, Holdup.REFUSED)
        if is_open and (withheld := _WITHHELD.get(self._crowding(survey).in_the_way)):
            return withheld
        looks_full = survey.holdup is Holdup.REFUSED and not survey.seems_to_fit
        if looks_full and self._crowding(survey).berths:
            # Our records are ahead of the view, which still shows the jobs that have left.
            return Holdup.OUR_JOBS_STOPPING
        # Two runs that each got some of their nodes would both be withdrawn.
        is_gang, region = survey.binds_one_by_one, survey.cluster.region
        if survey.holdup is None and is_gang and self._inventory.is_binding_a_gang(region):
            return Holdup.ANOTHER_GANG
        return survey.holdup


def _without_host(spots: Sequence[Spot | None]) -> list[int]:
    return [job for job, spot in enumerate(spots) if spot is None]


def _hope_in_cloud(finding: CloudFinding) -> int:
    return len(Verdict) if finding.holdup is None else _CLOUD_VERDICTS[finding.holdup]


def _hope_on_cluster(finding: Finding) -> tuple[Verdict, bool]:
    return (_CLUSTER_VERDICTS[finding.holdup], finding.holdup in _OF_OUR_MAKING)
