"""What to do about a `Blocked`."""

from moorage.placement.cloud_survey import CloudHoldup
from moorage.placement.cluster_survey import Holdup
from moorage.placement.outcomes import Bar, Blocked, FleetReport, Source, Verdict

_TO_WAIT = "To wait for room, add `retry: {on_events: [no-capacity]}` to the run."
_SHARING_A_HOST = "Replicas share a host freely if their commands listen on $PORT."


def next_step(blocked: Blocked, *, waits: bool) -> str:
    if blocked.verdict is Verdict.RELEASING:
        return _what_it_awaits(blocked.fleets[0])
    step = _remedy(blocked, waits=waits)
    for report in blocked.fleets:
        if report.bar is Bar.BY_NAME_ONLY and report.jobs_with_room_if_empty == blocked.jobs:
            hint = f"It would fit on this machine with --fleet {report.fleet.name}."
            # Nothing may follow a command that is there to be copied.
            step = f"{step} {hint}" if step.endswith(".") else f"{hint} {step}"
    return step


def _what_it_awaits(best: FleetReport) -> str:
    if best.source is Source.HOSTS:
        return "It starts as soon as the jobs that are stopping, or the new instances, are done."
    if _is_held_by(best, None) or _is_held_by(best, Holdup.OUR_JOBS_STOPPING):
        return "It is submitted as soon as the jobs that are stopping have gone."
    if best.source in (Source.CLUSTER, Source.CLOUD):
        return "It is submitted in a moment."
    return "It goes on once that has been given up."


def _remedy(blocked: Blocked, *, waits: bool) -> str:
    if not blocked.fleets:
        return "Create a fleet, or start the server with --local."
    best = blocked.fleets[0]
    if best.excess and best.excess.is_for_good:
        return "Ask for fewer GPUs, or have the fleet's `max_gpus_per_user` raised."
    if best.excess:
        return "It starts by itself once its user holds fewer, and holds up nobody meanwhile."
    if blocked.verdict is Verdict.NEVER:
        return _way_to_fit(blocked)
    if best.was_refused:
        then = "It tries them again by itself" if waits else "Then apply it again"
        return f"Mend those instances. {then}."
    if not waits and _is_backend_broken(best):
        return "Mend that, and apply it again."
    if not waits and best.source is Source.CLOUD:
        return f"Allow more regions or types. {_TO_WAIT}"
    if _lacks_only_port(best):
        return f"Choose another `port`. {_SHARING_A_HOST}"
    if blocked.request.is_later_replica:
        return "It starts by itself when there is room: add some, or ask for fewer replicas."
    if waits:
        return f"It starts by itself when there is room. {_way_to_make_room(best)}"
    return _TO_WAIT


def _is_held_by(report: FleetReport, holdup: Holdup | None) -> bool:
    """Where nothing about its cluster holds a run up, `nodes.max` does."""
    return report.source is Source.CLUSTER and report.findings[0].holdup is holdup


def _is_backend_broken(report: FleetReport) -> bool:
    if report.source is Source.CLOUD:
        finding = report.clouds[0]
        refuses_all = any(each.place == finding.cloud.backend for each in finding.refusals)
        return refuses_all or finding.holdup is CloudHoldup.UNUSABLE
    return report.source is Source.CLUSTER and report.findings[0].cluster.fault is not None


def _lacks_only_port(report: FleetReport) -> bool:
    roomy = (each.host for each in report.obstacles if each.fits and not each.short_claims)
    return any(host.holder_of(report.port) for host in roomy)


def _way_to_fit(blocked: Blocked) -> str:
    if all(report.bar is Bar.ADMINS_ONLY for report in blocked.fleets):
        return "Use another fleet. A manager of the project can add one."
    for report in blocked.fleets:
        if report.source is Source.CEILING:
            return f'Ask for fewer, or raise the `nodes` of fleet "{report.fleet.name}".'
        if report.fleet.is_elastic and not blocked.request.may_launch and not report.findings:
            return (
                "To let it launch instances, leave out --reuse, `creation_policy` and `instances`."
            )
        if report.port and not report.bar and report.jobs_with_room_if_empty == report.hosts > 0:
            return f"Each needs port {report.port} on a host of its own. {_SHARING_A_HOST}"
        if report.bar is Bar.NOT_A_CLUSTER and report.jobs_with_room_if_empty == blocked.jobs:
            return f'If its hosts share a network, give "{report.fleet.name}" `placement: cluster`.'
        if report.bar is Bar.NO_CONTAINER and len(blocked.fleets) == 1:
            return "Set `image`."
        causes = (misfits.mismatches for misfits, _ in report.misfits if not report.bar)
        if any(all(mismatch.is_excess for mismatch in cause) for cause in causes):
            split = "" if blocked.request.is_gang else ", or divide the hosts with `blocks`"
            return f"A single value is exact. Ask for a range, such as `1..`{split}."
    return "Ask for less, or add a fleet that has what it needs."


def _way_to_make_room(report: FleetReport) -> str:
    if report.disk:
        return f"To free the volume: moorage stop {report.disk[1].run_name}"
    if report.source is Source.CLOUD:
        return "It asks again by itself."
    if report.source is Source.CEILING or _is_held_by(report, None):
        return "To allow more, raise the fleet's `nodes`."
    if report.source is Source.CLUSTER:
        return "To see what is free: moorage offer --unallocated --full-offers"
    for obstacle in report.obstacles:
        for claim in obstacle.short_claims:
            for block in claim.blocks_of(obstacle.host.instance.shape):
                holder = obstacle.host.holders.get(block)
                if holder and not holder.is_stopping:
                    return f"To make room, stop a run: moorage stop {holder.run_name}"
    if any(obstacle.fits for obstacle in report.obstacles):
        return "To go first, raise its `priority`."
    return f"To see what is wrong with the instances: moorage fleet get {report.fleet.name}"
