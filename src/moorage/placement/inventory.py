"""The fleets and their instances, indexed so that like instances are considered once."""

import itertools
import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cached_property

from moorage.model.account import Project
from moorage.model.cluster import Amounts
from moorage.model.fleet import Fleet, Instance, InstanceStatus, Listing
from moorage.model.shape import Shape
from moorage.model.usage import Usage
from moorage.placement.backends import Backends
from moorage.placement.clouds import CloudView
from moorage.placement.clusters import ClusterView

UNKNOWN = 1e300
"""When a task without a `max_duration` ends: after any that has one, and yet some day."""
ENDLESS = math.inf


class Condition(StrEnum):
    READY = "ready"
    BOOTING = "booting"
    """Jobs can be placed on it, since we know what was launched."""
    STARTING = "starting"
    UNREACHABLE = "unreachable"
    UNFIT = "unfit"
    DRAINED = "drained"
    LEAVING = "leaving"


class Horizon(IntEnum):
    """Which blocks count as available."""

    NOW = 0
    SOON = 1
    """Also those of jobs that are already stopping."""
    EMPTY = 2
    """All of them."""


@dataclass(frozen=True, slots=True)
class Berth:
    """One job's room on a cluster's node."""

    region: str
    node: str
    amounts: Amounts


@dataclass(frozen=True, slots=True)
class Holder:
    run_name: str
    is_stopping: bool = False
    is_gang: bool = False
    """It has yet to get a node together with others."""
    port: int | None = None
    job_id: str = ""
    user_id: str = ""
    gpus: int = 0
    """In all of the job's blocks."""
    task_priority: int | None = None
    """None for a service or a dev environment, which is never preempted."""
    began_at: float = 0
    """In seconds since 1970, like every time in placement."""
    max_seconds: int | None = None
    berth: Berth | None = None

    @property
    def gone_by(self) -> float:
        if self.is_stopping:
            return 0
        if self.max_seconds is not None:
            return self.began_at + self.max_seconds
        return ENDLESS if self.task_priority is None else UNKNOWN

    def yields_to(self, priority: int) -> bool:
        is_lower = self.task_priority is not None and self.task_priority < priority
        return is_lower and not self.is_stopping


@dataclass(frozen=True)
class Standing:
    """All that placement can tell about an instance. Equal standings are interchangeable."""

    listing: Listing
    shape: Shape | None
    condition: Condition
    available: tuple[tuple[int, ...], ...]
    """A count of blocks by horizon, then by kind."""
    ports: frozenset[tuple[int, Horizon]]
    """Those that jobs hold, and by when each is free."""

    @cached_property
    def spare(self) -> tuple[tuple[float, ...], ...]:
        """By horizon: the share of its blocks that is available, then their GPUs and cores."""
        if self.shape is None:
            return ((math.inf,),) * len(Horizon)
        kinds, total = self.shape.kinds, len(self.shape.blocks)
        return tuple(
            (
                sum(counts) / total,
                sum(len(kind.gpus) * count for kind, count in zip(kinds, counts, strict=True)),
                sum(kind.cpu_millis * count for kind, count in zip(kinds, counts, strict=True)),
            )
            for counts in self.available
        )


@dataclass(frozen=True)
class Host:
    """An instance, and whose its blocks are."""

    instance: Instance
    holders: Mapping[int, Holder] = field(default_factory=dict)
    defect: str | None = None
    promised: Mapping[int, str] = field(default_factory=dict)
    """Blocks kept for a run further up the queue, by that run's name."""

    @property
    def condition(self) -> Condition:
        if self.instance.status in (InstanceStatus.TERMINATING, InstanceStatus.TERMINATED):
            return Condition.LEAVING
        if self.instance.is_booting and not self.instance.is_drained:
            return Condition.BOOTING
        if self.instance.fault:
            return Condition.UNREACHABLE
        if self.instance.is_drained:
            return Condition.DRAINED
        if self.instance.status is InstanceStatus.PROVISIONING:
            return Condition.STARTING
        return Condition.UNFIT if self.defect else Condition.READY

    def available(self, blocks: range, horizon: Horizon) -> list[int]:
        """Those of `blocks` that a run could have by then, free ones first."""
        if horizon is Horizon.EMPTY:
            return list(blocks)
        unpromised = [block for block in blocks if block not in self.promised]
        found = [block for block in unpromised if block not in self.holders]
        if horizon is Horizon.SOON:
            found += [b for b in unpromised if b in self.holders and self.holders[b].is_stopping]
        return found

    @cached_property
    def standing(self) -> Standing:
        shape = self.instance.shape
        kinds = shape.kinds if shape else ()
        available = tuple(
            tuple(len(self.available(kind.numbers, horizon)) for kind in kinds)
            for horizon in Horizon
        )
        ports = frozenset(
            (holder.port, Horizon.SOON if holder.is_stopping else Horizon.EMPTY)
            for holder in self.holders.values()
            if holder.port
        )
        return Standing(self.instance.listing, shape, self.condition, available, ports)

    @cached_property
    def jobs(self) -> list[Holder]:
        return list({holder.job_id: holder for holder in self.holders.values()}.values())

    @cached_property
    def free_at(self) -> tuple[float, ...]:
        """By block. One that is kept for a run is not known to come free at all."""
        shape = self.instance.shape
        times = {block: holder.gone_by for block, holder in self.holders.items()}
        times |= dict.fromkeys(self.promised, ENDLESS)
        return tuple(times.get(block, 0) for block in (shape.blocks if shape else ()))

    def holder_of(self, port: int | None) -> Holder | None:
        return next((each for each in self.holders.values() if port and each.port == port), None)


Make = tuple[Listing, Shape | None]
"""What decides whether a job suits an instance, however busy that is."""


class Pool:
    """One fleet's hosts, grouped by make and then by standing."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.hosts: dict[int, Host] = {}
        self.ordered = 0
        """Places under its `nodes.max` that a draft keeps for waiting runs."""
        self.kept: list[Berth] = []
        """Likewise, room on nodes."""
        self.gpus_held: Counter[str] = Counter()
        """By user."""
        self.gpus_pending: Counter[str] = Counter()
        """Those of them for which a cluster has yet to find a node."""
        self._tasks: Counter[int] = Counter()
        """Their jobs, by priority."""
        self._groups: dict[Make, dict[Standing, list[int]]] = {}

    @property
    def ceiling(self) -> int | None:
        nodes = self.fleet.configuration.nodes
        return nodes.max if nodes else None

    @property
    def groups(self) -> Mapping[Make, Mapping[Standing, Sequence[int]]]:
        """The instance numbers of each standing, ascending."""
        return self._groups

    def put(self, host: Host) -> None:
        self.remove(host.instance.num)
        self.hosts[host.instance.num] = host
        self._count_jobs(host, 1)
        standing = host.standing
        alike = self._groups.setdefault((standing.listing, standing.shape), {})
        insort(alike.setdefault(standing, []), host.instance.num)

    def remove(self, num: int) -> None:
        if host := self.hosts.pop(num, None):
            self._count_jobs(host, -1)
            standing = host.standing
            alike = self._groups[standing.listing, standing.shape]
            nums = alike[standing]
            del nums[bisect_left(nums, num)]
            if not nums:
                del alike[standing]
            if not alike:
                del self._groups[standing.listing, standing.shape]

    def _count_jobs(self, host: Host, sign: int) -> None:
        for job in host.jobs:
            self.gpus_held[job.user_id] += sign * job.gpus
            if host.instance.hardware is None:
                self.gpus_pending[job.user_id] += sign * job.gpus
            if job.task_priority is not None:
                self._tasks[job.task_priority] += sign

    def has_tasks_below(self, priority: int) -> bool:
        return any(count and each < priority for each, count in self._tasks.items())

    def free_nums(self) -> Iterator[int]:
        return (num for num in itertools.count() if num not in self.hosts)

    def count(self, condition: Condition | None = None) -> int:
        """Of the hosts that have ever answered."""
        known = (alike for (_, shape), alike in self._groups.items() if shape)
        groups = (group for alike in known for group in alike.items())
        return sum(len(nums) for each, nums in groups if condition in (None, each.condition))


class Inventory:
    def __init__(self, projects: Mapping[str, Project] | None = None) -> None:
        self._projects = {} if projects is None else projects
        self.clusters: dict[str, ClusterView] = {}
        """By region. Like `clouds`, those of all projects: a user sees only `backends_of`."""
        self.clouds: list[CloudView] = []
        self.disk_holders: dict[tuple[str, str], Holder] = {}
        """By the project and name of a volume that a job has to itself."""
        self.usage: dict[tuple[str, str], Usage] = {}
        """By fleet and user."""
        self._pools: dict[str, Pool] = {}

    def backends_of(self, project_id: str) -> Backends:
        name = self._projects[project_id].name if project_id in self._projects else None
        return Backends(
            {region: each for region, each in self.clusters.items() if name in each.projects},
            {each.backend: each for each in self.clouds if name in each.projects},
        )

    def is_binding_a_gang(self, region: str) -> bool:
        unbound = (host for host in self._pods(region) if host.instance.hardware is None)
        return any(job.is_gang for host in unbound for job in host.jobs)

    def jobs_on(self, region: str) -> Iterator[Holder]:
        """Of all fleets."""
        return (job for host in self._pods(region) for job in host.jobs)

    def _pods(self, region: str) -> Iterator[Host]:
        pools = (pool for pool in self._pools.values() if pool.fleet.is_elastic)
        pods = (h for pool in pools for h in pool.hosts.values() if h.instance.is_on_cluster)
        return (host for host in pods if host.instance.listing.region == region)

    def pools(self, project_id: str) -> list[Pool]:
        pools = (pool for pool in self._pools.values() if pool.fleet.project_id == project_id)
        return sorted(pools, key=lambda pool: pool.fleet.name)

    def pool(self, fleet_id: str) -> Pool:
        return self._pools[fleet_id]

    def put_fleet(self, fleet: Fleet) -> None:
        self._pools.setdefault(fleet.id, Pool(fleet)).fleet = fleet

    def remove_fleet(self, fleet_id: str) -> None:
        self._pools.pop(fleet_id, None)

    def put(self, host: Host) -> None:
        self._pools[host.instance.fleet_id].put(host)

    def remove(self, instance: Instance) -> None:
        if pool := self._pools.get(instance.fleet_id):
            pool.remove(instance.num)
