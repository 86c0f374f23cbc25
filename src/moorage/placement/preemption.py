"""Choosing the fewest tasks of a lower priority whose room a run could have."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from moorage.placement.draft import Draft
from moorage.placement.fit import Fits
from moorage.placement.inventory import Holder, Horizon, Host, Inventory, Pool
from moorage.placement.occupancy import Occupancy
from moorage.placement.outcomes import FleetReport, Verdict, Want
from moorage.placement.queue import Ticket
from moorage.placement.survey import Survey


class _Clearing(NamedTuple):
    """Room for one job on one host."""

    num: int
    blocks: list[int]
    victims: set[str]


class Candidates:
    """The runs in a fleet that yield to a priority."""

    def __init__(self, pool: Pool, priority: int) -> None:
        self.jobs: dict[str, list[Holder]] = defaultdict(list)
        for job in (job for host in pool.hosts.values() for job in host.jobs):
            if job.yields_to(priority):
                self.jobs[job.run_name].append(job)

    def loss(self, run_names: Iterable[str]) -> tuple[int, int, float]:
        """Lower is better: low in priority, then small, then lately begun."""
        jobs = [job for name in run_names for job in self.jobs[name]]
        highest = max((job.task_priority or 0 for job in jobs), default=-1)
        return (highest, sum(job.gpus for job in jobs), -sum(job.began_at for job in jobs))

    def spare(self, victims: set[str], suffice: Callable[[set[str]], bool]) -> set[str]:
        """Let off each one, from the dearest, without which the others make room."""
        for name in sorted(victims, key=lambda each: (self.loss([each]), each), reverse=True):
            if suffice(victims - {name}):
                victims = victims - {name}
        return victims


def choose_victims(inventory: Inventory, ticket: Ticket, report: FleetReport) -> tuple[str, ...]:
    """The names of runs. Empty unless stopping them makes room for the whole of this one."""
    pool = inventory.pool(report.fleet.id)
    may_help = report.verdict is Verdict.BUSY and pool.fleet.rules.preemption
    if not (may_help and ticket.may_preempt and pool.has_tasks_below(ticket.priority)):
        return ()
    if report.want:
        return _clear_places(inventory, pool, report.want, Candidates(pool, ticket.priority))
    if not report.awaited:
        return ()

    def suffice(run_names: set[str]) -> bool:
        with closing(Draft(inventory)) as trial:
            trial.stop(pool.fleet, run_names)
            return all(Survey(pool, ticket.request).assign(Horizon.SOON))

    candidates = Candidates(pool, ticket.priority)
    victims = _clear_hosts(pool, ticket, candidates)
    if not victims or not suffice(victims):
        return ()
    return tuple(sorted(candidates.spare(victims, suffice)))


def _clear_places(
    inventory: Inventory, pool: Pool, want: Want, candidates: Candidates
) -> tuple[str, ...]:
    """Take them all away, and put back each that leaves room."""
    occupancy = Occupancy(inventory, pool, now=0)
    occupancy.let_the_stopping_go()
    for name in candidates.jobs:
        occupancy.evict(name)
    if not (want.is_enough and occupancy.has_room(want)):
        return ()

    def left_out(names: list[str]) -> tuple[str, ...]:
        victims = set()
        for name in names:
            occupancy.restore(name)
            if not occupancy.has_room(want):
                occupancy.evict(name)
                victims.add(name)
        for name in set(names) - victims:
            occupancy.evict(name)
        return tuple(sorted(victims))

    dearest = sorted(candidates.jobs, key=lambda n: (candidates.loss([n]), n), reverse=True)
    # That order may spare one large run at the price of many small ones.
    least_use = sorted(dearest, key=lambda n: (len(candidates.jobs[n]), -occupancy.crowd_around(n)))
    ways = map(left_out, (dearest, least_use))
    return min(ways, key=lambda victims: (len(victims), candidates.loss(victims)))


def _clear_hosts(pool: Pool, ticket: Ticket, candidates: Candidates) -> set[str] | None:
    """The runs to stop, of which some may turn out to be needless. None if that is no help."""
    survey, request = Survey(pool, ticket.request), ticket.request
    victims: set[str] = set()
    taken: dict[int, set[int]] = defaultdict(set)

    def clearings(kind: int) -> Iterator[_Clearing]:
        for group in survey.coming_free(kind):
            for host in survey.hosts(group):
                used = taken[host.instance.num]
                if not (used and survey.ports[kind]):
                    yield from _clear(host, group.fits_of(kind), used, victims, candidates)

    def cost(clearing: _Clearing, jobs_left: int) -> tuple[object, ...]:
        # A victim of several nodes makes room for as many jobs.
        hosts = min((len(candidates.jobs[name]) for name in clearing.victims), default=1)
        each = len(clearing.victims) / min(hosts, jobs_left)
        return (each, candidates.loss(clearing.victims), clearing.num)

    for done, job in enumerate(survey.hardest_first):
        cost_now = partial(cost, jobs_left=len(request.jobs) - done)
        if (best := min(clearings(request.jobs[job]), key=cost_now, default=None)) is None:
            return None
        victims |= best.victims
        taken[best.num].update(best.blocks)
    return victims


def _clear(
    host: Host, fits: Fits, used: Collection[int], chosen: Collection[str], candidates: Candidates
) -> Iterator[_Clearing]:
    """Nothing if the jobs that don't yield leave too little."""
    blocks: list[int] = []
    victims: set[str] = set()
    for claim in fits.claims:
        owners = {
            block: holder.run_name if holder and not holder.is_stopping else None
            for block in claim.blocks_of(host.instance.shape)
            if block not in used and block not in host.promised
            for holder in [host.holders.get(block)]
        }
        free = [b for b, name in owners.items() if not name or name in chosen or name in victims]
        sizes = Counter(
            name for b, name in owners.items() if name and name in candidates.jobs and b not in free
        )
        while (lacking := claim.count - len(free)) > 0:
            if not sizes:
                return
            victim = min(sizes, key=lambda n: (-min(sizes[n], lacking), candidates.loss([n]), n))
            del sizes[victim]
            victims.add(victim)
            free += [block for block, name in owners.items() if name == victim]
        blocks += free[: claim.count]
    yield _Clearing(host.instance.num, blocks, victims)
