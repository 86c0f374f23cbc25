"""The one decision: where a whole run goes, or why it goes nowhere."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import islice

from moorage.model.cluster import Demand
from moorage.model.fleet import Fleet, FleetStatus
from moorage.placement.cluster_survey import ClusterSurvey, Finding, Holdup
from moorage.placement.fit import Fits, Misfits
from moorage.placement.inventory import Horizon, Host, Inventory, Pool
from moorage.placement.request import Request
from moorage.placement.survey import Pick, Suitability, Survey

_HOSTS_NAMED = 5


@dataclass(frozen=True, slots=True)
class Order:
    """What goes to a cluster's scheduler, which has the last word."""

    survey: ClusterSurvey
    demands: tuple[Demand, ...]
    """By job number."""


@dataclass(frozen=True, slots=True)
class Placed:
    fleet: Fleet
    picks: tuple[Pick, ...]
    """One for each job, by job number. Empty with `order`."""
    order: Order | None = None


class Verdict(IntEnum):
    NEVER = 0
    BUSY = 1
    RELEASING = 2


class Bar(Enum):
    """Why a fleet is closed to a run, whatever it holds."""

    ADMINS_ONLY = auto()
    BY_NAME_ONLY = auto()
    NOT_A_CLUSTER = auto()
    NO_CONTAINER = auto()
    NO_HOSTS = auto()
    NO_VOLUMES = auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    """A host that is no help now. `fits` is None if that is not for lack of room."""

    host: Host
    fits: Fits | None
    refusal: str | None


@dataclass(frozen=True, slots=True)
class FleetReport:
    fleet: Fleet
    verdict: Verdict
    bar: Bar | None
    hosts: int
    jobs_with_room: int = 0
    jobs_with_room_if_empty: int = 0
    misfits: tuple[tuple[Misfits, int], ...] = ()
    """Hosts that suit no job of the run, counted by cause."""
    obstacles: tuple[Obstacle, ...] = ()
    """The first few of `obstacle_count`."""
    obstacle_count: int = 0
    awaited: tuple[Pick, ...] = ()
    """Blocks that the run would take, and that are free or about to be."""
    findings: tuple[Finding, ...] = ()
    """For an elastic fleet, in place of all that: its clusters, the most promising first."""


@dataclass(frozen=True, slots=True)
class Blocked:
    request: Request
    fleets: tuple[FleetReport, ...]
    """The most promising first."""

    @property
    def jobs(self) -> int:
        return len(self.request.jobs)

    @property
    def verdict(self) -> Verdict:
        return self.fleets[0].verdict if self.fleets else Verdict.NEVER

    @property
    def is_queued(self) -> bool:
        return self.verdict is Verdict.BUSY and self.fleets[0].fleet.has_queue


def place(inventory: Inventory, request: Request) -> Placed | Blocked:
    """Give every job of the run its blocks, all in one fleet, or give it nothing."""
    pools = candidates(inventory, request)
    surveys = [(Survey(pool, request), bar) for pool, bar in pools if not pool.fleet.is_elastic]
    options = []
    for survey, bar in surveys:
        if bar is None and all(assigned := survey.assign(Horizon.NOW)):
            rank = max(group.rank(Horizon.NOW) for group in set(assigned) if group)
            options.append((rank, survey, assigned))
    if options:
        _, survey, assigned = min(options, key=lambda option: option[0])
        return Placed(survey.pool.fleet, survey.picks(assigned, Horizon.NOW))

    elastic = [
        _Elastic(inventory, pool, request, bar) for pool, bar in pools if pool.fleet.is_elastic
    ]
    if usable := [survey for fleet in elastic for survey in fleet.usable()]:
        chosen = max(usable, key=lambda survey: survey.seems_to_fit)
        return Placed(chosen.fleet, (), Order(chosen, chosen.demands_of_jobs()))

    reports = [_report(survey, bar) for survey, bar in surveys] + [
        fleet.report() for fleet in elastic
    ]
    reports.sort(key=_promise, reverse=True)
    return Blocked(request, tuple(reports))


def _promise(report: FleetReport) -> tuple[int, ...]:
    return (report.verdict, not report.bar, report.fleet.has_queue, bool(report.awaited))


def candidates(inventory: Inventory, request: Request) -> list[tuple[Pool, Bar | None]]:
    """The fleets that the run names, or else all, and what bars it from each."""
    pools = inventory.pools(request.project_id)
    pools = [pool for pool in pools if pool.fleet.status is FleetStatus.ACTIVE]
    return [
        (pool, _bar(pool.fleet, request, is_only_fleet=len(pools) == 1))
        for pool in pools
        if request.fleets is None or pool.fleet.name in request.fleets
    ]


def _bar(fleet: Fleet, request: Request, *, is_only_fleet: bool) -> Bar | None:
    if fleet.built_in and not request.by_admin:
        return Bar.ADMINS_ONLY
    if request.is_gang and fleet.configuration.placement != "cluster":
        return Bar.NOT_A_CLUSTER
    if fleet.is_elastic and request.host_fields:
        return Bar.NO_HOSTS
    if not fleet.is_elastic and request.volume_region is not None:
        return Bar.NO_VOLUMES
    if fleet.runs_processes and request.container_fields:
        return Bar.NO_CONTAINER
    is_meant = is_only_fleet or request.predates_fleets or request.fleets or request.instances
    return Bar.BY_NAME_ONLY if fleet.built_in and not is_meant else None


def _report(survey: Survey, bar: Bar | None) -> FleetReport:
    now, soon, empty = (survey.assign(horizon) for horizon in Horizon)
    awaited: tuple[Pick, ...] = ()
    if bar or not all(empty):
        verdict = Verdict.NEVER
    elif all(soon):
        verdict, awaited = Verdict.RELEASING, survey.picks(soon, Horizon.SOON)
    else:
        verdict = Verdict.BUSY
        # A queue keeps room for a run only if the hosts that it needs will come free by themselves.
        in_service = all(group and group.is_in_service for group in set(empty))
        if survey.pool.fleet.has_queue and in_service:
            awaited = survey.picks(empty, Horizon.SOON)

    unsuitable: Counter[Suitability] = Counter()
    in_the_way = []
    for group in survey.groups:
        if group.suitability.is_ruled_out:
            unsuitable[group.suitability] += len(group.nums)
        elif min(group.soonest) > Horizon.NOW:
            in_the_way.append(group)
    misfits: Counter[Misfits] = Counter()
    for suitability, count in unsuitable.items():
        misfits.update({each: count for each in suitability.outcomes if isinstance(each, Misfits)})
    obstacles = (
        Obstacle(host, group.suitability.fits if group.is_in_service else None, group.refusal)
        for group in sorted(in_the_way, key=lambda group: group.refusal is None)
        for host in survey.hosts(group)
    )

    return FleetReport(
        fleet=survey.pool.fleet,
        verdict=verdict,
        bar=bar,
        hosts=sum(len(group.nums) for group in survey.groups),
        jobs_with_room=len(now) - now.count(None),
        jobs_with_room_if_empty=len(empty) - empty.count(None),
        misfits=tuple(misfits.most_common()),
        obstacles=tuple(islice(obstacles, _HOSTS_NAMED)),
        obstacle_count=sum(len(group.nums) for group in in_the_way),
        awaited=awaited,
    )


class _Elastic:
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
        is_gang, region = self._request.is_gang, survey.cluster.region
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
