"""The one decision: where a whole run goes, or why it goes nowhere."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from moorage.model.fleet import Fleet, FleetStatus
from moorage.placement.elastic import ElasticSurvey
from moorage.placement.fit import Fits, Misfits
from moorage.placement.inventory import Horizon, Inventory, Pool
from moorage.placement.outcomes import (
    Bar,
    Blocked,
    FleetReport,
    Obstacle,
    Placed,
    Source,
    Verdict,
)
from moorage.placement.request import Excess, Request
from moorage.placement.survey import Group, Pick, Spot, Suitability, Survey

_HOSTS_NAMED = 5


def place(inventory: Inventory, request: Request) -> Placed | Blocked:
    """Give every job of the run its blocks, all in one fleet, or give it nothing."""
    pools = candidates(inventory, request)
    if taken := _disk_taken(inventory, request, pools):
        return taken
    excesses = {each.fleet_id: each for each in request.excesses}
    surveys = [(Survey(pool, request), bar) for pool, bar in pools if pool.fleet.id not in excesses]
    options = []
    for survey, bar in surveys:
        if bar is None and all(assigned := survey.assign(Horizon.NOW)):
            rank = max(group.rank(Horizon.NOW) for group in _groups(assigned))
            options.append((rank, survey, assigned))
    if options:
        _, survey, assigned = min(options, key=lambda option: option[0])
        return Placed(survey.pool.fleet, survey.picks(assigned, Horizon.NOW))

    elastic = {
        survey: ElasticSurvey(inventory, survey, request, bar)
        for survey, bar in surveys
        if survey.pool.fleet.is_elastic
    }
    if usable := [(each, fleet) for fleet in elastic.values() for each in fleet.usable_clusters()]:
        chosen, fleet = max(usable, key=lambda pair: pair[0].seems_to_fit)
        # It doesn't stand in a queue for days while a cloud that it may use has room.
        stays = chosen.may_keep_its_place and not any(
            f.with_new_instances() for f in elastic.values()
        )
        return Placed(chosen.fleet, (), fleet.order(chosen, keeps_its_place=stays))

    reports = [
        elastic[survey].report(_report(survey, bar)) if survey in elastic else _report(survey, bar)
        for survey, bar in surveys
    ]
    reports += (_over_quota(inventory.pool(id_).fleet, each) for id_, each in excesses.items())
    # Nothing is bought in place of what is about to be free.
    if not any(_is_about_to_gain(report) for report in reports):
        purchases = filter(None, (fleet.with_new_instances() for fleet in elastic.values()))
        if cheapest := min(purchases, key=_expense, default=None):
            return cheapest
    return Blocked(request, tuple(sorted(reports, key=_hope, reverse=True)))


def _over_quota(fleet: Fleet, excess: Excess) -> FleetReport:
    verdict = Verdict.NEVER if excess.is_for_good else Verdict.BUSY
    return FleetReport(fleet, verdict, None, 0, source=Source.QUOTA, excess=excess)


def _is_about_to_gain(report: FleetReport) -> bool:
    return report.verdict is Verdict.RELEASING and len(report.awaited) > report.jobs_with_room


def _expense(placed: Placed) -> tuple[bool, int]:
    """A fleet with an instance to reuse comes first."""
    new = {instance.id for instance in placed.launches}
    reuses_none = all(pick.instance.id in new for pick in placed.picks)
    return (reuses_none, sum(instance.listing.price_microdollars for instance in placed.launches))


def _disk_taken(
    inventory: Inventory, request: Request, pools: Sequence[tuple[Pool, Bar | None]]
) -> Blocked | None:
    fleets = [pool.fleet for pool, bar in pools if bar is None]
    for name in request.disks if fleets else ():
        if holder := inventory.disk_holders.get((request.project_id, name)):
            verdict = Verdict.RELEASING if holder.is_stopping else Verdict.BUSY
            fleet = max(fleets, key=lambda each: each.has_queue)
            report = FleetReport(fleet, verdict, None, 0, source=Source.DISK, disk=(name, holder))
            return Blocked(request, (report,))
    return None


def _groups(assigned: Iterable[Spot | None]) -> set[Group]:
    return {spot.group for spot in assigned if spot}


def _hope(report: FleetReport) -> tuple[int, ...]:
    is_open = not report.bar
    return (
        report.verdict,
        _is_about_to_gain(report),
        is_open,
        report.fleet.has_queue,
        bool(report.awaited or report.want),
        not report.excess,
    )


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
    if not fleet.is_elastic and request.volume_site:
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
        # One whose port a service holds does not.
        groups = _groups(empty)
        is_barred = any(held in survey.ports for g in groups for held, _ in g.standing.ports)
        come_free = all(group.comes_free for group in groups) and not is_barred
        if survey.pool.fleet.has_queue and come_free:
            awaited = survey.picks(empty, Horizon.SOON)

    unsuitable: Counter[Suitability] = Counter()
    in_the_way = []
    for group in survey.groups:
        if group.suitability.is_ruled_out:
            unsuitable[group.suitability] += len(group.nums)
        elif min(group.soonest) > Horizon.NOW:
            in_the_way.append(group)
    may_share = survey.request.are_replicas and verdict is not Verdict.NEVER
    partly_free = _partly_free(survey) if may_share and not all(now) else {}
    in_the_way += partly_free
    misfits: Counter[Misfits] = Counter()
    for suitability, count in unsuitable.items():
        misfits.update({each: count for each in suitability.outcomes if isinstance(each, Misfits)})
    obstacles = (
        Obstacle(host, fits if group.is_in_service else None, group.refusal)
        for group in sorted(in_the_way, key=lambda group: group.refusal is None)
        for fits in [partly_free.get(group, group.suitability.fits)]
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
        has_full_hosts=any(group.is_in_service for group in in_the_way),
        awaited=awaited,
        port=next(filter(None, survey.ports), None),
    )


def _partly_free(survey: Survey) -> dict[Group, Fits]:
    """Hosts that have room for a replica and would for more, with a claim on all that they have."""
    would_hold = Counter(filter(None, survey.assign(Horizon.EMPTY)))
    holds = Counter(filter(None, survey.assign(Horizon.NOW)))
    found = {}
    for group, _ in would_hold - holds:
        now, empty = (group.standing.available[by] for by in (Horizon.NOW, Horizon.EMPTY))
        claims = group.suitability.fits.claims if group.suitability.fits else ()
        taken = [replace(c, count=c.found(empty)) for c in claims if c.found(now) < c.found(empty)]
        if taken and min(group.soonest) == Horizon.NOW:
            found[group] = Fits(tuple(taken))
    return found
