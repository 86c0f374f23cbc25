"""A `Blocked`, in sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from moorage.model.fleet import Fleet
from moorage.model.units import counted
from moorage.placement.advice import next_step
from moorage.placement.explain_clouds import cloud_cause, cloud_lines
from moorage.placement.explain_clusters import cluster_cause, finding_lines
from moorage.placement.fit import Claim
from moorage.placement.inventory import Condition, Horizon, Host
from moorage.placement.outcomes import Bar, Blocked, FleetReport, Obstacle, Source, Verdict
from moorage.placement.request import Request

NO_FLEETS = "there is no fleet to run it in"

_RUNS_NAMED = 5


@dataclass(frozen=True, slots=True)
class Explanation:
    cause: str
    """A clause that follows "is waiting:" or "failed:"."""
    details: tuple[str, ...]
    next_step: str

    def as_text(self) -> str:
        """The form that is kept with a job that found no room."""
        return "\n".join([self.cause, *(f"  {line}" for line in self.details), self.next_step])

    @classmethod
    def from_text(cls, text: str) -> Self:
        cause, *details, step = text.split("\n")
        return cls(cause, tuple(line.removeprefix("  ") for line in details), step)


def explain(blocked: Blocked, run_names: Mapping[str, str], *, waits: bool) -> Explanation:
    """`run_names` gives the run of each attempt that may hold a cluster's GPUs."""
    lines = (line for report in blocked.fleets for line in _fleet_lines(report, blocked, run_names))
    details = tuple(" ".join(line.splitlines()) for line in lines)
    return Explanation(_cause(blocked), details, next_step(blocked, waits=waits))


def _cause(blocked: Blocked) -> str:
    if not blocked.fleets:
        return NO_FLEETS
    best = blocked.fleets[0]
    if best.was_refused:
        return "the instances that could hold it could not start it"
    if best.excess:
        return f'it would pass the `max_gpus_per_user` of fleet "{best.fleet.name}"'
    if best.verdict is Verdict.NEVER:
        return "no fleet could hold it, even when empty"
    fleet = f'fleet "{best.fleet.name}"'
    if best.disk:
        return f'it needs volume "{best.disk[0]}", and run "{best.disk[1].run_name}" has that'
    if best.source is Source.CLUSTER:
        return cluster_cause(best, blocked.jobs)
    if best.source is Source.CLOUD:
        return cloud_cause(best.clouds[0])
    if best.source is Source.CEILING:
        return f"it needs {counted(best.needed, 'new instance')}, and {fleet} is full"
    if blocked.jobs == 1 and best.obstacle_count == 1 and best.obstacles[0].fits:
        host, claims = best.obstacles[0].host, best.obstacles[0].short_claims
        if not claims and (holder := host.holder_of(best.port)):
            return f'it needs port {best.port} in {fleet}, and run "{holder.run_name}" has that'
        if claims:
            needed = " and ".join(counted(claim.count, claim.unit) for claim in claims)
            free = " and ".join(_free_of_all(host, claim) for claim in claims)
            return f"it needs {needed}, and {fleet} has {free} free"
    if blocked.jobs > 1 and blocked.request.are_replicas:
        return f"it needs {blocked.jobs} replicas, and {fleet} has room for {best.jobs_with_room}"
    needed = counted(blocked.jobs, "idle instance") if blocked.jobs > 1 else "1 instance with room"
    return f"it needs {needed}, and {fleet} has {best.jobs_with_room}"


def _fleet_lines(
    report: FleetReport, blocked: Blocked, run_names: Mapping[str, str]
) -> Iterator[str]:
    fleet = f'fleet "{report.fleet.name}"'
    if report.bar and report.bar is not Bar.NOT_A_CLUSTER:
        yield bar_in_words(report.bar, report.fleet, blocked.request)
        return
    if excess := report.excess:
        awaited = f" and is about to get {excess.awaited}" if excess.awaited else ""
        yield (
            f"{fleet} allows each user {counted(excess.most, 'GPU')}. The run takes {excess.gpus},"
            f" and its user holds {excess.held}{awaited}"
        )
        return
    if report.disk:
        yield f'volume "{report.disk[0]}" can be attached to one instance at a time'
        return
    if report.bar and not report.fleet.built_in:
        yield bar_in_words(report.bar, report.fleet, blocked.request)
    if report.fleet.is_elastic:
        yield from () if report.bar else _elastic_lines(report, blocked, run_names)
    elif report.hosts == 0:
        yield f"{fleet} has no instances"
    elif blocked.jobs > 1 and report.jobs_with_room_if_empty < blocked.jobs:
        yield (
            f"{fleet} has {counted(report.hosts, 'instance')}, which could hold"
            f" {report.jobs_with_room_if_empty} of the {blocked.jobs} {blocked.request.unit}s"
        )
    for misfits, count in report.misfits:
        yield f"{fleet}, {counted(count, 'instance')}: {misfits.in_words()}"
    shown = [o for o in report.obstacles if report.verdict is not Verdict.NEVER or not o.fits]
    for obstacle in shown:
        yield f"{obstacle.host.instance.name}  {obstacle_in_words(obstacle, report.port)}"
    if shown and (others := report.obstacle_count - len(report.obstacles)):
        yield f"and {counted(others, 'more instance')} of {fleet}"


def bar_in_words(bar: Bar, fleet: Fleet, request: Request) -> str:
    fields = " and ".join(f"`{field}`" for field in request.container_fields)
    words = {
        Bar.ADMINS_ONLY: "runs jobs as the server's user, so only admins may use it",
        Bar.BY_NAME_ONLY: "serves only runs that name it",
        Bar.NO_CONTAINER: (
            f"runs a job without `image` as a plain process, which can't have {fields}"
        ),
        Bar.NO_VOLUMES: "is not in the backend that has its volumes",
        Bar.NOT_A_CLUSTER: "lacks `placement: cluster`, which a task of several nodes needs",
    }
    return f'fleet "{fleet.name}" {words[bar]}'


def _elastic_lines(
    report: FleetReport, blocked: Blocked, run_names: Mapping[str, str]
) -> Iterator[str]:
    fleet, nodes = f'fleet "{report.fleet.name}"', report.fleet.configuration.nodes
    needed = report.needed or blocked.jobs - report.jobs_with_room
    if nodes and nodes.max is not None and report.instances + needed > nodes.max:
        most = counted(nodes.max, "instance")
        yield f"{fleet} may have {most} (`nodes`), and has {report.instances}"
    if not blocked.request.may_launch:
        yield f"{fleet} has {counted(report.hosts, 'instance')}, and the run may launch none"
    elif not (report.findings or report.clouds or report.hosts):
        yield f"{fleet} has no backend: the server's settings give this project none"
    for cloud in report.clouds:
        yield from cloud_lines(cloud, fleet)
    for finding in report.findings:
        yield from finding_lines(finding, f"{fleet}, {finding.cluster.name}", run_names)


def obstacle_in_words(obstacle: Obstacle, port: int | None) -> str:
    host = obstacle.host
    if obstacle.refusal is not None:
        return f"could not start it: {obstacle.refusal}"
    if host.condition is Condition.UNREACHABLE:
        return f"unreachable: {host.instance.fault}"
    if host.condition is Condition.UNFIT:
        return f"takes no jobs: {host.defect}"
    if not obstacle.fits:
        return str(host.condition)
    lacks = [
        f"{_free_of_all(host, claim)} {claim.unit}s free ({_owners(host, claim)})"
        for claim in obstacle.short_claims
    ]
    if holder := host.holder_of(port):
        lacks.append(f'run "{holder.run_name}" has port {port}')
    return "; ".join(lacks) or "its launch is still out, to a place that has just refused another"


def _free_of_all(host: Host, claim: Claim) -> str:
    available = host.standing.available
    return f"{claim.found(available[Horizon.NOW])} of {claim.found(available[Horizon.EMPTY])}"


def _owners(host: Host, claim: Claim) -> str:
    owners: Counter[str] = Counter()
    for block in claim.blocks_of(host.instance.shape):
        if holder := host.holders.get(block):
            verb = "is giving up" if holder.is_stopping else "holds"
            owners[f'run "{holder.run_name}" {verb}'] += 1
        elif block in host.promised:
            owners[f'run "{host.promised[block]}", ahead in the queue, keeps'] += 1
    named = [f"{owner} {count}" for owner, count in owners.most_common(_RUNS_NAMED)]
    if len(owners) > _RUNS_NAMED:
        named.append(f"and {counted(len(owners) - _RUNS_NAMED, 'more run')}")
    return ", ".join(named)
