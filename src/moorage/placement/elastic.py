"""A fleet that creates its instances, as one request sees it."""

from collections.abc import Sequence
from dataclasses import replace

from moorage.model.fleet import Instance
from moorage.placement.cloud_survey import CloudFinding, CloudHoldup, CloudSurvey, Purchase
from moorage.placement.cluster_survey import ClusterSurvey, Finding, Holdup
from moorage.placement.inventory import Condition, Horizon, Inventory
from moorage.placement.outcomes import Bar, FleetReport, Placed, Source, Verdict
from moorage.placement.request import Request
from moorage.placement.survey import Spot, Survey

_CLOUD_VERDICTS = {
    CloudHoldup.NOT_YET_SEEN: Verdict.RELEASING,
    CloudHoldup.ZONE_IN_DOUBT: Verdict.RELEASING,
    CloudHoldup.TIED_TO_ZONE: Verdict.BUSY,
    CloudHoldup.UNUSABLE: Verdict.BUSY,
    CloudHoldup.REFUSED: Verdict.BUSY,
    CloudHoldup.NO_OFFERS: Verdict.NEVER,
}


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

    def usable_clusters(self) -> list[ClusterSurvey]:
        """Only our own commitments withhold a run from them."""
        if self._excess(len(self._request.jobs)) > 0:
            return []
        return [survey for survey in self._clusters if self._holdup(survey) is None]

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
        clouds.sort(key=_promise_of, reverse=True)
        findings = [survey.finding(self._holdup(survey)) for survey in self._clusters]
        findings.sort(key=_verdict_of, reverse=True)

        report = replace(of_hosts, findings=tuple(findings), clouds=tuple(clouds))
        report = replace(report, instances=len(self._pool.hosts) + self._pool.ordered)
        prospects = [report]
        if clouds and clouds[0].holdup:
            prospects.insert(
                0, replace(report, verdict=_CLOUD_VERDICTS[clouds[0].holdup], source=Source.CLOUD)
            )
        elif clouds:
            prospects.append(self._with_launches(report, spots))
        if findings:
            under_ceiling = self._under_ceiling(report, len(self._request.jobs), ())
            verdict = min(_verdict_of(findings[0]), under_ceiling.verdict)
            best = under_ceiling if findings[0].holdup is None else report
            prospects.append(replace(best, verdict=verdict, source=Source.CLUSTER))
        return max(prospects, key=lambda prospect: prospect.verdict)

    def _with_launches(self, report: FleetReport, spots: Sequence[Spot | None]) -> FleetReport:
        """A cloud has what its hosts lack, even once the jobs that are stopping have gone."""
        purchase = self._cheapest(_without_host(spots))
        assert purchase is not None
        report = self._under_ceiling(report, len(purchase.instances), spots)
        if report.verdict is Verdict.RELEASING:
            return replace(report, awaited=self._hosts.picks(spots, Horizon.SOON))
        afresh = self._cheapest(range(len(spots))) or purchase
        most = self._most()
        could = most is None or len(afresh.instances) <= most
        return replace(report, verdict=Verdict.BUSY if could else Verdict.NEVER)

    def _under_ceiling(
        self, report: FleetReport, needed: int, spots: Sequence[Spot | None]
    ) -> FleetReport:
        """Whether `nodes.max` allows so many more, if idle ones that the run can't use make way."""
        excess, most = self._excess(needed), self._most()
        used = {spot.num for spot in spots if spot}
        leaving, emptying = 0, 0
        idle: list[Instance] = []
        for num, host in self._pool.hosts.items() if excess > 0 else ():
            if (
                num in used
                or host.promised
                or not all(h.is_stopping for h in host.holders.values())
            ):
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

    def _most(self) -> int | None:
        nodes = self._pool.fleet.configuration.nodes
        return nodes.max if nodes else None

    def _excess(self, needed: int) -> int:
        most = self._most()
        return 0 if most is None else len(self._pool.hosts) + self._pool.ordered + needed - most

    def _holdup(self, survey: ClusterSurvey) -> Holdup | None:
        # Two runs that each got some of their nodes would both be withdrawn.
        is_gang, region = survey.binds_one_by_one, survey.cluster.region
        if survey.holdup is None and is_gang and self._inventory.is_binding_a_gang(region):
            return Holdup.ANOTHER_GANG
        return survey.holdup


def _without_host(spots: Sequence[Spot | None]) -> list[int]:
    return [job for job, spot in enumerate(spots) if spot is None]


def _promise_of(finding: CloudFinding) -> int:
    return len(Verdict) if finding.holdup is None else _CLOUD_VERDICTS[finding.holdup]


def _verdict_of(finding: Finding) -> Verdict:
    match finding.holdup:
        case None | Holdup.NOT_YET_SEEN | Holdup.ANOTHER_GANG:
            return Verdict.RELEASING
        case Holdup.REFUSED | Holdup.UNREACHABLE | Holdup.NODES_AWAY:
            return Verdict.BUSY
        case _:
            return Verdict.NEVER
