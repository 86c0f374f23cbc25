"""What was found of clusters, in sentences."""

from collections.abc import Iterator, Mapping

from moorage.model.cluster import Node
from moorage.model.units import counted, gigabytes
from moorage.placement.cluster_survey import Finding, Holdup
from moorage.placement.clusters import unallocated
from moorage.placement.outcomes import FleetReport

_HOLDERS_NAMED = 4
_NODES_NAMED = 5


def cluster_cause(report: FleetReport, jobs: int) -> str:
    """For a fleet that could hold the run at another time."""
    finding = report.findings[0]
    match finding.holdup:
        case Holdup.UNREACHABLE:
            return f"{finding.cluster.name} can't be reached"
        case Holdup.NOT_YET_SEEN:
            return f"the server is connecting to {finding.cluster.name}"
        case Holdup.REFUSED:
            return f"{finding.cluster.name} found no room for {counted(jobs, 'job')}"
        case Holdup.NODES_AWAY:
            return f"the nodes of {finding.cluster.name} that would suit it take no jobs"
        case Holdup.ANOTHER_GANG:
            return f"{finding.cluster.name} is finding nodes for another run of several"
        case Holdup.OUR_JOBS:
            nodes = f"room on {counted(jobs, 'node')}" if finding.request.is_gang else "room"
            return f'it needs {nodes}, which other runs of fleet "{report.fleet.name}" hold'
        case Holdup.OUR_JOBS_STOPPING:
            return f"the jobs whose room it takes on {finding.cluster.name} are stopping"
        case _:
            return f'it needs {counted(jobs, "instance")}, and fleet "{report.fleet.name}" is full'


def finding_lines(finding: Finding, subject: str, run_names: Mapping[str, str]) -> Iterator[str]:
    cluster = finding.cluster
    match finding.holdup:
        case Holdup.EXCLUDED:
            yield f"{subject}: {finding.misfits[0][0].in_words()}"
        case Holdup.UNREACHABLE:
            yield f"{subject}: {cluster.fault}"
        case Holdup.NOT_YET_SEEN:
            yield f"{subject}: it has yet to list its nodes"
        case Holdup.ANOTHER_GANG:
            yield f"{subject}: runs of several jobs are sent one at a time, so none blocks another"
        case Holdup.MODELS_UNSEEN:
            yield f"{subject}: to ask for a GPU model, its nodes must be seen or declared as a pool"
        case Holdup.TOO_SMALL | Holdup.NODES_AWAY:
            yield f"{subject}: {_shortfall(finding)}"
            for misfits, count in finding.misfits:
                yield f"{counted(count, 'node')}: {misfits.in_words()}"
            for obstacle, count in finding.obstacles:
                yield f"{counted(count, 'node')} would do, but each {obstacle}"
        case Holdup.REFUSED | Holdup.OUR_JOBS | Holdup.OUR_JOBS_STOPPING | None:
            if finding.refusal:
                yield f"{subject}: {finding.refusal}"
            yield from (f"{node.name}  {load_in_words(node, run_names)}" for node in finding.full)
            for name in finding.kept_nodes[:_NODES_NAMED]:
                yield f"{name}  a run ahead in the queue keeps room there"
            if finding.holdup and not (finding.refusal or finding.full or finding.kept_nodes):
                # The view may not show our jobs yet.
                nodes = counted(finding.nodes_suiting, "suitable node")
                yield f"{subject}: the fleet's own jobs hold the room on its {nodes}"
    if cluster.limitation and finding.holdup is not Holdup.EXCLUDED:
        yield cluster.limitation


def _shortfall(finding: Finding) -> str:
    request, suiting = finding.request, finding.nodes_suiting
    needed = counted(len(request.jobs), request.unit)
    if request.are_replicas and suiting:
        held = f"which could hold {finding.jobs_with_room_if_empty}"
        return f"it needs {needed}, and has {counted(suiting, 'suitable node')}, {held}"
    return f"it needs {needed}, and {suiting}{' nodes' * request.are_replicas} suit"


def _holder(who: str, run_names: Mapping[str, str]) -> str:
    if who not in run_names:
        return who
    return f'run "{run_names[who]}"' if run_names[who] else "a run of another project"


def load_in_words(node: Node, run_names: Mapping[str, str]) -> str:
    free, whole = unallocated(node), node.shape.capacity
    rest = f"{free.cpu_millis / 1000:g} cores and {gigabytes(free.memory_bytes)} free"
    if not whole.gpus or node.shape.gpu is None:
        return rest
    holders = ", ".join(
        f"{_holder(who, run_names)} holds {count}"
        for who, count in node.gpu_holders[:_HOLDERS_NAMED]
    )
    gpus = f"{free.gpus} of {whole.gpus} {node.shape.gpu.model.name} free"
    return f"{gpus} ({holders}), {rest}" if holders else f"{gpus}, {rest}"
