"""A checker for each rule of the queue, on one fleet of like hosts, or a cluster's like nodes."""

import math
from collections import Counter
from dataclasses import dataclass

from moorage.placement.outcomes import Verdict
from moorage.placement.outlook import Outlook
from tests.simulation.promises import require

# For a job to be set up, and to exit once its time is up.
_SLACK_SECONDS = 1


@dataclass
class _First:
    """What held while one run has been first in line, with room standing idle."""

    run_id: str
    gpus_lacking: int
    all_gone_by: float | None
    estimate: float | None


class QueuePromises:
    def __init__(self, world, fleet_name, gpus_per_host):
        self._world, self._fleet_name, self._gpus_per_host = world, fleet_name, gpus_per_host
        self._first = None
        self._first_keeps_its_place = False
        """Until room that it has reserved stands idle, another user's run may come first."""
        self._victims = set()
        self._seated = set()
        self._may_overtake = set()

    @property
    def _fleet(self):
        return self._world.state.fleet_named(self._world.caller.project.id, self._fleet_name)

    def after_restart(self):
        """Nothing starts while the server is down."""
        self._first = None

    def no_quota_is_passed(self):
        most, held, state = self._fleet.rules.max_gpus_per_user, Counter(), self._world.state
        for job in (job for m in self._world.machines.values() for job in m.live_jobs):
            run = state.runs[state.attempts[job.launch.attempt_id].run_id]
            demand = job.launch.demand
            held[run.user_id] += demand.least.gpus if demand else len(job.launch.gpus)
        is_kept = most is None or max(held.values(), default=0) <= most
        require(is_kept, "no quota is passed", f"{most} are allowed, and users hold {held}")

    def after_commit(self):
        world, now = self._world, self._world.clock.now()
        state, cycle = world.state, world.control.writer.cycle
        outlook = Outlook(state.inventory, state.queue, cycle, self._fleet.project_id, now)
        waiting = [p for p in outlook.in_order(self._fleet) if not p.blocked.request.excesses]
        self._no_victim_could_be_spared(waiting)
        self._excuse_those_who_come_before()
        self._the_first_comes_nearer(waiting[0] if waiting else None, now.timestamp())

    def _excuse_those_who_come_before(self):
        state = self._world.state
        first = self._first and state.runs.get(self._first.run_id)
        newcomers = (state.runs[a.run_id] for a in self._holding() if a.id not in self._seated)
        if first and any(self._comes_before(run, first) for run in newcomers):
            self._first = None
        self._seated.update(attempt.id for attempt in self._holding())
        self._may_overtake |= {
            r.id for r in state.runs.values() if r.has_reserved or r.was_preempted
        }

    def _comes_before(self, run, first):
        """By a higher priority or fair share, or as an older run that its quota held back."""
        is_older = run.submitted_at < first.submitted_at
        if run.priority > first.priority:
            return True
        if self._first_keeps_its_place:
            return is_older and run.id in self._may_overtake
        return is_older or run.user_id != first.user_id

    def _the_first_comes_nearer(self, prospect, now):
        if prospect is None or prospect.blocked.verdict is not Verdict.BUSY:
            self._first = None
            return
        name, run = prospect.ticket.run_name, self._world.state.runs[prospect.ticket.run_id]
        lacking = self._lacking(run, self._holding())
        self._first_keeps_its_place = prospect.ticket.keeps_its_place
        if (first := self._first) and first.run_id == run.id:
            if first.all_gone_by is None:
                what = f"{name} lacked {first.gpus_lacking} GPUs, and now lacks {lacking}"
                require(lacking <= first.gpus_lacking, "no run is starved", what)
            else:
                what = f"{name} still waits when all that were running have had their time"
                require(now <= first.all_gone_by + _SLACK_SECONDS, "no run is starved", what)
                starts_at = prospect.starts_at.timestamp() if prospect.starts_at else math.inf
                later = starts_at - first.estimate
                what = f"{name} is now to start {later:.0f}s later"
                require(later <= _SLACK_SECONDS, "backfill delays nothing", what)
            first.gpus_lacking = lacking
        elif not all(each.started_at for each in self._holding()):
            # A job that was sent before any room was kept may start late, and a pod on any node.
            self._first = None
        elif lacking < prospect.ticket.request.kinds[0].least_gpus * len(
            prospect.ticket.request.jobs
        ):
            limits = [self._world.state.runs[a.run_id].max_seconds for a in self._holding()]
            estimate = prospect.starts_at.timestamp() if prospect.starts_at else None
            self._first = _First(
                run.id, lacking, estimate and now + max(limits, default=0), estimate
            )
        else:
            self._first = None

    def _no_victim_could_be_spared(self, waiting):
        promise, state = "no victim could be spared", self._world.state
        new = [
            attempt
            for attempt in state.attempts.values()
            if attempt.reason == "preempted" and attempt.id not in self._victims
        ]
        self._victims.update(attempt.id for attempt in new)
        takers = [each for each in waiting if each.blocked.verdict is Verdict.RELEASING]
        # With several, or one that has reserved before it, the room that looks spare is another's.
        if len(takers) == 1 and all(takers[0].ticket.run_name in each.message for each in new):
            taker = state.runs[takers[0].ticket.run_id]
            keepers = (each.ticket for each in waiting if each.is_reserved)
            is_kept = any(
                each.keeps_its_place and each.priority >= taker.priority for each in keepers
            )
            for victim in {state.runs[a.run_id].name: state.runs[a.run_id] for a in new}.values():
                what = f"{taker.name} preempted {victim.name}"
                require(victim.priority < taker.priority, promise, f"{what}, which is no lower")
                spared = [*self._holding(), *state.unfinished_of(victim)]
                is_needed = is_kept or self._lacking(taker, spared)
                require(is_needed, promise, f"{what}, and fits beside it")

    def _holding(self):
        attempts = self._world.state.attempts.values()
        return [attempt for attempt in attempts if attempt.seat and not attempt.reason]

    def _lacking(self, run, holders):
        """How many GPUs it is short of, on the hosts where that is fewest."""
        cluster, hosts = self._world.clusters.get("lab"), self._world.state.hosts_of(self._fleet.id)
        names = cluster.nodes if cluster else (host.instance.name for host in hosts)
        free = dict.fromkeys(names, self._gpus_per_host)
        for seat in (attempt.seat for attempt in holders):
            free[seat.location if seat.is_bound else seat.likely_node] -= seat.gpu_count
        wanted = run.spec.configuration
        best = sorted(free.values(), reverse=True)[: wanted.nodes or 1]
        return sum(max(wanted.resources.gpu.count.min - gpus, 0) for gpus in best)
