"""The server in Prometheus's shapes. Labels name only what exists now, so they stay bounded."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from moorage import __version__
from moorage.control.control import Control
from moorage.control.meters import Histogram
from moorage.control.state import State
from moorage.model.account import Project
from moorage.model.run import RunStatus
from moorage.placement.clusters import ClusterView, unallocated
from moorage.placement.inventory import Condition, Host

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Values = Mapping[tuple[str, ...], float]
"""By the values of the labels."""

_FINISHED = (RunStatus.DONE, RunStatus.FAILED, RunStatus.TERMINATED)
_UNFINISHED = tuple(status for status in RunStatus if status not in _FINISHED)
_GPU_STATES = ("used", "free", "unavailable")


def exposition(control: Control) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Server(control))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Server(Collector):
    def __init__(self, control: Control) -> None:
        self._control = control

    def collect(self) -> Iterator[Metric]:
        for part in (_runs, _queue, _capacity, _proxy, _storage):
            yield from part(self._control)
        yield _gauge("info", "The server's version.", "version", {(__version__,): 1})


def _projects(state: State) -> list[Project]:
    return [project for project in state.projects.values() if not project.deleted_at]


def _runs(control: Control) -> Iterator[Metric]:
    projects = _projects(control.state)
    live = Counter((run.project_id, run.status) for run in control.state.runs.values())
    ended = control.meters.finished_runs
    yield _gauge(
        "runs",
        "Unfinished runs.",
        "project status",
        {(p.name, status): live[p.id, status] for p in projects for status in _UNFINISHED},
    )
    yield _counter(
        "runs_finished",
        "Runs that have ended.",
        "project status",
        {(p.name, status): ended[p.id, status] for p in projects for status in _FINISHED},
    )


def _queue(control: Control) -> Iterator[Metric]:
    state, now = control.state, control.writer.clock.now()
    waits: dict[str, list[float]] = defaultdict(list)
    for (request, _), line in state.queue.lines.items():
        for ticket in line:
            # A ticket keeps its run's place in the queue through retries, and so its first time.
            replica = state.attempts.get(ticket.id)
            jobs = [replica] if replica else state.unfinished_of(state.runs[ticket.run_id])
            since = jobs[0].submitted_at if jobs else ticket.submitted_at
            waits[request.project_id].append((now - since).total_seconds())
    named = {(project.name,): waits[project.id] for project in _projects(state)}
    yield _gauge(
        "queue_depth",
        "Runs and replicas that wait for room.",
        "project",
        {labels: len(each) for labels, each in named.items()},
    )
    yield _gauge(
        "queue_longest_wait_seconds",
        "The longest that any of them has waited.",
        "project",
        {labels: max(each, default=0) for labels, each in named.items()},
    )
    yield _histogram("queue_wait", "From a try's submission to its placing.", control.meters.waits)
    yield _histogram("cycle", "One scheduling cycle.", control.meters.cycles)


def _capacity(control: Control) -> Iterator[Metric]:
    state = control.state
    gpus: dict[tuple[str, ...], float] = {}
    instances: dict[tuple[str, ...], float] = {}
    for fleet in state.fleets.values():
        where, hosts = (state.projects[fleet.project_id].name, fleet.name), state.hosts_of(fleet.id)
        gpus |= _by_gpu_state(where, (_gpus_of_host(host, state) for host in hosts))
        conditions = Counter(host.condition for host in hosts)
        instances |= {(*where, condition): conditions[condition] for condition in Condition}
    yield _gauge("gpus", "The GPUs of a fleet's instances.", "project fleet state", gpus)
    yield _gauge("instances", "A fleet's instances.", "project fleet condition", instances)
    of_clusters: dict[tuple[str, ...], float] = {}
    for view in state.inventory.clusters.values():
        of_clusters |= _by_gpu_state((view.backend, view.region), _gpus_of_nodes(view))
    help_text = "The GPUs of a cluster's nodes, whoever uses them."
    yield _gauge("cluster_gpus", help_text, "backend region state", of_clusters)


def _gpus_of_host(host: Host, state: State) -> tuple[int, int, bool]:
    attempts = state.attempts_on(host.instance.id)
    used = sum(each.seat.gpu_count for each in attempts if each.seat and each.seat.is_bound)
    hardware = None if host.instance.is_on_cluster else host.instance.hardware
    return used, len(hardware.gpus) - used if hardware else 0, host.condition is Condition.READY


def _gpus_of_nodes(view: ClusterView) -> Iterator[tuple[int, int, bool]]:
    for node in view.nodes.values():
        if node.pool_size is None:
            yield node.used.gpus, unallocated(node).gpus, not (node.obstacle or view.fault)


def _by_gpu_state(
    where: tuple[str, ...], machines: Iterable[tuple[int, int, bool]]
) -> dict[tuple[str, ...], float]:
    """Each machine is its used GPUs, its others, and whether it takes jobs."""
    counts = Counter[str]()
    for used, others, takes_jobs in machines:
        counts.update({"used": used, "free" if takes_jobs else "unavailable": others})
    return {(*where, each): counts[each] for each in _GPU_STATES}


def _proxy(control: Control) -> Iterator[Metric]:
    state, meters = control.state, control.meters
    loads = {
        (state.projects[run.project_id].name, run.name): control.traffic.load_of(run.id)
        for run in state.services.values()
    }
    for family, name, help_text, field in (
        (_counter, "proxy_requests", "Requests that were let through to a service.", "total"),
        (_gauge, "proxy_open_requests", "Those that have not ended.", "open"),
        (_gauge, "proxy_waiting_requests", "Those that wait for a replica.", "waiting"),
    ):
        values: Values = {labels: getattr(load, field) for labels, load in loads.items()}
        yield family(name, help_text, "project service", values)
    yield _counter(
        "proxy_replies",
        "Replicas' replies.",
        "status",
        {(f"{digit}xx",): meters.replies[digit] for digit in sorted({*meters.replies, 2, 5})},
    )
    yield _counter(
        "proxy_declined",
        "Requests that the proxy answered with an error itself.",
        "status",
        {(str(each),): meters.declined[each] for each in sorted({*meters.declined, 502, 503})},
    )
    yield _histogram("proxy_reply", "From asking a replica to its headers.", meters.reply_times)


def _storage(control: Control) -> Iterator[Metric]:
    meters, unsaved = control.meters, len(control.vitals.save_faults)
    yield _histogram("commit", "One durable transaction.", meters.commits)
    yield _counter("commit_failures", "Transactions that failed.", "", {(): meters.failed_commits})
    yield _gauge(
        "disk_free_bytes", "On the data folder's disk.", "", {(): control.space.free_bytes}
    )
    yield _gauge("unsaved_jobs", "Jobs whose output or status can't be saved.", "", {(): unsaved})


def _gauge(name: str, help_text: str, labels: str, values: Values) -> Metric:
    return _filled(GaugeMetricFamily(f"moorage_{name}", help_text, labels=labels.split()), values)


def _counter(name: str, help_text: str, labels: str, values: Values) -> Metric:
    return _filled(CounterMetricFamily(f"moorage_{name}", help_text, labels=labels.split()), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family


def _histogram(name: str, help_text: str, histogram: Histogram) -> Metric:
    bounds = [*(str(float(bound)) for bound in histogram.bounds_seconds), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(
        f"moorage_{name}_seconds", help_text, buckets=buckets, sum_value=histogram.total_seconds
    )
