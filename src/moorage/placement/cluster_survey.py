"""One cluster as one request sees it, through one fleet."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import islice

from moorage.model.cluster import Demand, Node, NodeShape
from moorage.model.fleet import Fleet, Listing
from moorage.placement.clusters import ClusterView, copies, has_room
from moorage.placement.demands import demand_for, gpu_suits, is_choosy, misfits_on, within_fleet
from moorage.placement.fit import Misfits, Mismatch, filtered_out, out_of_reach
from moorage.placement.match import match
from moorage.placement.request import Request, filters_of
from moorage.spec.resources import Gpu, Resources

# Cluster Autoscaler gives up on a new node after this long.
_AUTOSCALER_PATIENCE_SECONDS = 15 * 60
_NODES_NAMED = 5


class Holdup(Enum):
    """Why a cluster is not asked now. Other people's load is never a reason."""

    EXCLUDED = auto()
    UNREACHABLE = auto()
    NOT_YET_SEEN = auto()
    MODELS_UNSEEN = auto()
    TOO_SMALL = auto()
    NODES_AWAY = auto()
    """Enough nodes would suit, were they ready, uncordoned and untainted."""
    REFUSED = auto()
    ANOTHER_GANG = auto()
    OUR_JOBS = auto()
    """In a fleet with a queue: its own jobs, and room that is kept, are all that is in the way."""
    OUR_JOBS_STOPPING = auto()


@dataclass(frozen=True, slots=True)
class Finding:
    cluster: ClusterView
    request: Request
    holdup: Holdup | None
    nodes_suiting: int = 0
    jobs_with_room_if_empty: int = 0
    misfits: tuple[tuple[Misfits, int], ...] = ()
    obstacles: tuple[tuple[str, int], ...] = ()
    """Nodes that would suit, counted by what keeps our jobs off them."""
    full: tuple[Node, ...] = ()
    """The first few that suit, and look full."""
    refusal: str | None = None
    kept_nodes: tuple[str, ...] = ()
    """Those that would suit, and on which runs further up the queue keep room."""


class ClusterSurvey:
    def __init__(self, cluster: ClusterView, fleet: Fleet, request: Request) -> None:
        self.cluster = cluster
        self.fleet = fleet
        self.request = request
        self.listing = Listing(cluster.backend, cluster.region, instance_type="")
        bounded = [within_fleet(k.resources, fleet.configuration.resources) for k in request.kinds]
        causes = [
            *(filtered_out(self.listing, kind.filters) for kind in request.kinds),
            filtered_out(self.listing, filters_of(fleet.configuration)),
            out_of_reach(self.listing, request.volume_site),
            _lacks(cluster, fleet, request),
            *bounded,
        ]
        self.exclusion = next((cause for cause in causes if isinstance(cause, Misfits)), None)
        self._kinds: list[Resources] = [each for each in bounded if isinstance(each, Resources)]
        self.demands = [
            demand_for(resources, in_default_image=not (kind.has_image or fleet.runs_processes))
            for resources, kind in zip(self._kinds, request.kinds, strict=False)
        ]
        if cluster.is_batch:
            self.demands = [_with_a_whole_core(demand) for demand in self.demands]

    def suiting(
        self, kind: int, *, despite_obstacles: bool = False
    ) -> Iterator[Mapping[str, Node]]:
        """The nodes that could take such a job if they were empty, in sets of like ones."""
        for (shape, obstacle), nodes in self.cluster.kinds.items():
            is_usable = despite_obstacles or not obstacle
            if is_usable and not misfits_on(shape, self._kinds[kind], self.demands[kind]):
                yield nodes

    @cached_property
    def names(self) -> list[list[str]]:
        """By kind of job, of the suiting nodes that exist."""
        nodes = ((n for alike in self.suiting(k) for n in alike.values()) for k in self._kind_nums)
        return [sorted(node.name for node in each if node.pool_size is None) for each in nodes]

    @cached_property
    def hardest_first(self) -> list[int]:
        """Job numbers: those that suit the fewest nodes, and among them the largest."""
        jobs = self.request.jobs
        eases = [(len(self.names[k]), -self.demands[k].least.gpus) for k in self._kind_nums]
        return sorted(range(len(jobs)), key=lambda job: eases[jobs[job]])

    @cached_property
    def may_grow(self) -> bool:
        return any(_has_pool(nodes) for kind in self._kind_nums for nodes in self.suiting(kind))

    @property
    def has_fixed_nodes(self) -> bool:
        """The run can have no others than those that we see."""
        return self.cluster.sees_nodes and not self.may_grow

    @property
    def _kind_nums(self) -> range:
        return range(len(self._kinds))

    @cached_property
    def holdup(self) -> Holdup | None:
        cluster = self.cluster
        if self.exclusion:
            return Holdup.EXCLUDED
        if cluster.fault or not cluster.is_known:
            return Holdup.UNREACHABLE if cluster.fault else Holdup.NOT_YET_SEEN
        if self._seats(when_empty=True) < len(self.request.jobs):
            if cluster.sees_nodes:
                could = self._seats(when_empty=True, despite_obstacles=True) == len(
                    self.request.jobs
                )
                return Holdup.NODES_AWAY if could else Holdup.TOO_SMALL
            if any(is_choosy(kind.gpu) for kind in self._kinds):
                return Holdup.MODELS_UNSEEN
        return None if self._refusal is None else Holdup.REFUSED

    @cached_property
    def seems_to_fit(self) -> bool:
        return not self.cluster.sees_nodes or self._seats() == len(self.request.jobs)

    @property
    def binds_one_by_one(self) -> bool:
        """So its first jobs may hold nodes while the rest have none."""
        request = self.request
        return len(request.jobs) > 1 and not (self.cluster.is_batch and request.is_gang)

    @property
    def may_keep_its_place(self) -> bool:
        """In the cluster's own queue, where it holds nothing meanwhile."""
        may_wait = self.request.waits or self.fleet.has_queue
        return self.cluster.is_batch and may_wait and not self.binds_one_by_one

    def demands_of_jobs(self, *, keeps_its_place: bool) -> tuple[Demand, ...]:
        patience = _AUTOSCALER_PATIENCE_SECONDS if self.may_grow else self.cluster.patience_seconds
        final = [
            self._with_models(
                replace(demand, patience_seconds=None if keeps_its_place else patience), kind.gpu
            )
            for demand, kind in zip(self.demands, self._kinds, strict=True)
        ]
        return tuple(final[kind] for kind in self.request.jobs)

    def misfits_on(self, shape: NodeShape) -> list[Misfits | None]:
        """By kind of job."""
        return [misfits_on(shape, *kind) for kind in zip(self._kinds, self.demands, strict=True)]

    def finding(self, holdup: Holdup | None) -> Finding:
        if self.exclusion:
            return Finding(self.cluster, self.request, holdup, misfits=((self.exclusion, 0),))
        misfits: Counter[Misfits] = Counter()
        obstacles: Counter[str] = Counter()
        suiting: list[Node] = []
        for (shape, obstacle), nodes in self.cluster.kinds.items():
            causes = self.misfits_on(shape)
            if all(causes):
                misfits.update({cause: len(nodes) for cause in causes if cause})
            elif obstacle:
                obstacles[obstacle] += len(nodes)
            else:
                suiting += nodes.values()
        full = (node for node in suiting if not all(has_room(node, d.least) for d in self.demands))
        return Finding(
            cluster=self.cluster,
            request=self.request,
            holdup=holdup,
            jobs_with_room_if_empty=self._seats(when_empty=True),
            nodes_suiting=sum(node.pool_size or 1 for node in suiting),
            misfits=tuple(misfits.most_common()),
            obstacles=tuple(obstacles.most_common()),
            full=tuple(sorted(islice(full, _NODES_NAMED), key=lambda node: node.name)),
            refusal=self._refusal,
        )

    @property
    def _refusal(self) -> str | None:
        ours = (each for each in self.request.refusals if each.place == self.cluster.name)
        return next((each.message for each in ours), None)

    def _seats(self, *, when_empty: bool = False, despite_obstacles: bool = False) -> int:
        """How many of the jobs could have a node: of their own, unless they are replicas."""
        jobs, suitable, sizes = self.request.jobs, {}, dict[str, int]()
        replicas = 0
        for kind, demand in enumerate(self.demands):
            suiting = self.suiting(kind, despite_obstacles=despite_obstacles)
            nodes = (node for alike in suiting for node in alike.values())
            usable = (node for node in nodes if when_empty or has_room(node, demand.least))
            # However the others are seated, so many nodes leave one for each job of this kind.
            enough = list(islice(usable, len(jobs)))
            suitable[kind] = [node.name for node in enough]
            sizes |= {node.name: node.pool_size or 1 for node in enough}
            # Each kind is counted as if alone, which errs on the side of asking the scheduler.
            room = sum(copies(node, demand.least, when_empty=when_empty) for node in enough)
            replicas += min(room, jobs.count(kind))
        if self.request.are_replicas:
            return replicas
        return len(jobs) - match(jobs, suitable, sizes).count(None)

    def _with_models(self, demand: Demand, wanted: Gpu | None) -> Demand:
        """Admit every model that would do. If any would, name none, which admits future ones."""
        known = {shape.gpu for shape, _ in self.cluster.kinds if shape.gpu}
        if not demand.least.gpus or not (is_choosy(wanted) or any(gpu.is_slice for gpu in known)):
            return demand
        suitable = {gpu for gpu in known if gpu_suits(gpu, demand, wanted)}
        selectors = {gpu.selector for gpu in suitable}
        unwanted = {gpu.slice_label for gpu in known} - {gpu.slice_label for gpu in suitable}
        if None in selectors:
            # Nodes without a label can't be named, so all the others are.
            unwanted |= {gpu.selector for gpu in known} - selectors
            selectors = set()
        return replace(
            demand,
            gpu_selectors=tuple(sorted(filter(None, selectors))),
            gpu_exclusions=tuple(sorted(filter(None, unwanted))),
        )


def _lacks(cluster: ClusterView, fleet: Fleet, request: Request) -> Misfits | None:
    """What the run or its fleet asks for, and no node there could give."""
    of_fleet = {
        "blocks": fleet.configuration.blocks != 1,
        "runtime": fleet.runs_processes and not cluster.is_batch,
    }
    for_hosts = (*request.host_fields, *(name for name, is_set in of_fleet.items() if is_set))
    mismatches = [Mismatch(f"`{name}`,", "which takes hosts", "none") for name in for_hosts]
    used = list(request.used_fields)
    if any(need.has_image for need in request.kinds):
        used.insert(0, "image")
    elif "image" in cluster.lacking and not fleet.runs_processes and fleet.id:
        remedy = "which a fleet with `runtime: process` does without"
        mismatches.append(Mismatch("the default image,", remedy, _no_way(cluster, "image")))
    for name in (name for name in used if name in cluster.lacking):
        mismatches.append(Mismatch("its", f"`{name}`", _no_way(cluster, name)))
    if cluster.is_batch and request.is_gang and len(request.kinds) > 1:
        mismatches.append(Mismatch("`groups`", "of unlike nodes", "one size in an allocation"))
    return Misfits(tuple(mismatches)) if mismatches else None


def _no_way(cluster: ClusterView, field: str) -> str:
    return f"no way ({cluster.lacking[field].rstrip('.')})"


def _with_a_whole_core(demand: Demand) -> Demand:
    least = demand.least
    return replace(demand, least=replace(least, cpu_millis=max(least.cpu_millis, 1000)))


def _has_pool(nodes: Mapping[str, Node]) -> bool:
    return any(node.pool_size is not None for node in nodes.values())
