"""A cluster's nodes on paper: other people's load as we see it, and ours as we have recorded it.

Our own records are ahead of the view, both when a job is sent and when it has gone.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter

from moorage.model.cluster import Amounts, Node
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.clusters import ClusterView
from moorage.placement.inventory import Berth, Inventory, Pool

_numbers = attrgetter("gpus", "cpu_millis", "memory_bytes", "jobs", "disk_bytes")


class Chart:
    """As one fleet sees it, with the room that its waiting runs keep."""

    def __init__(self, inventory: Inventory, pool: Pool, cluster: ClusterView) -> None:
        self._region = cluster.region
        self._free = {name: _left_to_us(node) for name, node in cluster.nodes.items()}
        self.take(job.berth for job in inventory.jobs_on(cluster.region))
        self.take(pool.kept)

    def take(self, berths: Iterable[Berth | None], *, times: int = 1) -> None:
        for berth in berths:
            if berth and berth.region == self._region and (free := self._free.get(berth.node)):
                for index, number in enumerate(_numbers(berth.amounts)):
                    free[index] -= times * number

    def give_back(self, berths: Iterable[Berth | None]) -> None:
        self.take(berths, times=-1)

    def close(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            del self._free[node]

    def has_room(self, node: str, amounts: Amounts) -> bool:
        pairs = zip(_numbers(amounts), self._free[node], strict=True)
        return all(needs <= has for needs, has in pairs if needs)

    def has_some_of(self, berth: Berth) -> bool:
        """A GPU, or for a job without any, a core."""
        some = Amounts(gpus=1) if berth.amounts.gpus else Amounts(cpu_millis=1000)
        return self.has_room(berth.node, some)

    def seat(self, survey: ClusterSurvey) -> tuple[Berth, ...]:
        """One for each job, in order, or none. The chart stays as it is."""
        request, found = survey.request, dict[int, Berth]()
        closed: set[str] = set()
        for job in survey.hardest_first:
            kind = request.jobs[job]
            least = survey.demands[kind].least
            nodes = (name for name in survey.names[kind] if name in self._free)
            node = next((n for n in nodes if n not in closed and self.has_room(n, least)), None)
            if node is None:
                break
            found[job] = Berth(self._region, node, least)
            self.take([found[job]])
            if request.is_gang:
                closed.add(node)
        self.give_back(found.values())
        return tuple(found[job] for job in sorted(found)) if len(found) == len(request.jobs) else ()


def _left_to_us(node: Node) -> list[float]:
    amounts = map(_numbers, (node.shape.capacity, node.used, node.used_by_us))
    *counted, disk = (whole - used + ours for whole, used, ours in zip(*amounts, strict=True))
    return [*counted, disk if node.shape.capacity.disk_bytes else math.inf]


class InTheWay(Enum):
    NOTHING = auto()
    STOPPING_JOBS = auto()
    OUR_JOBS = auto()
    """And the room that runs further up the queue keep."""
    OTHERS = auto()
    """It would have no room even without the fleet's own jobs."""


@dataclass(frozen=True, slots=True)
class Crowding:
    in_the_way: InTheWay = InTheWay.NOTHING
    berths: tuple[Berth, ...] = ()
    """Where its jobs have room now, or will once the stopping ones have gone."""
    avoided: tuple[str, ...] = ()
    """The nodes on which it would take room that is kept."""


def crowding(inventory: Inventory, pool: Pool, survey: ClusterSurvey) -> Crowding:
    """A batch system has a queue of its own, so ours leaves the nodes to that."""
    if survey.cluster.is_batch or not pool.fleet.has_queue:
        return Crowding()
    chart = Chart(inventory, pool, survey.cluster)
    kept = {berth.node for berth in pool.kept if berth.region == survey.cluster.region}
    sizes = [demand.least for demand in survey.demands]
    avoided = tuple(n for n in sorted(kept) if not all(chart.has_room(n, each) for each in sizes))
    if cleared := survey.cluster.nodes.keys() & survey.request.cleared_nodes:
        # A preemptor is first in the queue only for the room that it has cleared.
        others = sorted({name for names in survey.names for name in names} - cleared)
        avoided = tuple(n for n in others if any(chart.has_room(n, each) for each in sizes))
        chart.close(others)
    if (berths := chart.seat(survey)) or not survey.has_fixed_nodes:
        return Crowding(InTheWay.NOTHING, berths, avoided)
    jobs = [job for host in pool.hosts.values() for job in host.jobs]
    chart.give_back(job.berth for job in jobs if job.is_stopping)
    if berths := chart.seat(survey):
        return Crowding(InTheWay.STOPPING_JOBS, berths)
    chart.give_back([*pool.kept, *(job.berth for job in jobs if not job.is_stopping)])
    return Crowding(InTheWay.OUR_JOBS if chart.seat(survey) else InTheWay.OTHERS, (), avoided)
