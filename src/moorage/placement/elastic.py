"""A fleet that creates its instances, as one request sees it."""

from moorage.placement.cluster_survey import ClusterSurvey, Finding, Holdup
from moorage.placement.inventory import Inventory, Pool
from moorage.placement.outcomes import Bar, FleetReport, Verdict
from moorage.placement.request import Request


class ElasticSurvey:
    """A fleet on clusters. Only our own commitments withhold a run from them."""

    def __init__(self, inventory: Inventory, pool: Pool, request: Request, bar: Bar | None) -> None:
        self._inventory = inventory
        self._pool = pool
        self._request = request
        self._bar = bar
        clusters = () if bar else inventory.clusters.values()
        self._surveys = [ClusterSurvey(cluster, pool.fleet, request) for cluster in clusters]

    def usable(self) -> list[ClusterSurvey]:
        if self._verdict_of_ceiling() is not None:
            return []
        return [survey for survey in self._surveys if self._holdup(survey) is None]

    def report(self) -> FleetReport:
        findings = [survey.finding(self._holdup(survey)) for survey in self._surveys]
        findings.sort(key=_verdict_of, reverse=True)
        verdicts = [
            _verdict_of(findings[0]) if findings else Verdict.NEVER,
            self._verdict_of_ceiling(),
        ]
        verdict = min(each for each in verdicts if each is not None)
        instances = len(self._pool.hosts) + self._pool.ordered
        return FleetReport(
            self._pool.fleet, verdict, self._bar, instances, findings=tuple(findings)
        )

    def _holdup(self, survey: ClusterSurvey) -> Holdup | None:
        # Two runs that each got some of their nodes would both be withdrawn.
        is_gang, region = len(self._request.jobs) > 1, survey.cluster.region
        if survey.holdup is None and is_gang and self._inventory.is_binding_a_gang(region):
            return Holdup.ANOTHER_GANG
        return survey.holdup

    def _verdict_of_ceiling(self) -> Verdict | None:
        """None if `nodes.max` leaves room for the run."""
        pool, jobs, nodes = (
            self._pool,
            len(self._request.jobs),
            self._pool.fleet.configuration.nodes,
        )
        if nodes is None or nodes.max is None or len(pool.hosts) + pool.ordered + jobs <= nodes.max:
            return None
        if jobs > nodes.max:
            return Verdict.NEVER
        staying = sum(
            not any(h.is_stopping for h in host.holders.values()) for host in pool.hosts.values()
        )
        return Verdict.RELEASING if staying + pool.ordered + jobs <= nodes.max else Verdict.BUSY


def _verdict_of(finding: Finding) -> Verdict:
    match finding.holdup:
        case None | Holdup.NOT_YET_SEEN | Holdup.ANOTHER_GANG:
            return Verdict.RELEASING
        case Holdup.REFUSED | Holdup.UNREACHABLE | Holdup.NODES_AWAY:
            return Verdict.BUSY
        case _:
            return Verdict.NEVER
