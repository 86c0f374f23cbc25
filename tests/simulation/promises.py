"""A checker for each promise. They trust the machines, and not what control believes."""

from collections import Counter

from moorage.backends.executor import Ending, Ready
from moorage.backends.provider import Phase
from moorage.control import runs
from moorage.control.cycle import advance
from moorage.control.plan import plan_run
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.control.why import why
from moorage.model.attempt import Attempt
from moorage.model.replicas import fixed_port
from moorage.model.run import RunStatus
from moorage.placement.cluster_survey import Holdup
from moorage.placement.inventory import Condition
from moorage.placement.listing import View
from moorage.placement.outcomes import Placed
from moorage.placement.place import place
from moorage.placement.shares import Shares
from moorage.server.views.fleets import fleet_view
from moorage.store.queries import RunRecord


class Broken(Exception):
    pass


def require(holds, promise, what):
    if not holds:
        raise Broken(f"{promise}: {what}")


def hosts(state):
    return [host for fleet_id in sorted(state.fleets) for host in state.hosts_of(fleet_id)]


def machines_of(world):
    """Each host with its machine, once it has one. A cluster's instances are not hosts."""
    ours = (h for h in hosts(world.state) if h.instance.hostname and not h.instance.is_on_cluster)
    return [(host, world.machines[host.instance.hostname]) for host in ours]


class Promises:
    def __init__(self, world):
        self._world = world
        self._attempts = {}
        """The latest that was seen of every attempt there ever was."""
        self._opened = set()
        self._given_up_on = set()
        self._serving = set()
        self._checked = set()
        """Jobs whose command we have seen begin."""
        self._version = None

    def has_news(self):
        """Most steps only carry a probe or a measurement, and leave nothing new to check."""
        world = self._world
        seen, self._version = (
            self._version,
            (
                world.control.writer.cycle,
                [view.fault for view in world.state.inventory.clusters.values()],
                [each.version for each in (*world.machines.values(), *world.clouds.values())],
            ),
        )
        return not seen or seen[0] is not self._version[0] or seen[1:] != self._version[1:]

    def after_step(self):
        self._attempts |= self._world.state.attempts
        self.whole_or_nothing()
        self.nothing_is_booked_twice()
        self.nothing_leaks()
        self.an_update_leaves_no_gap()

    def after_commit(self):
        self.one_fact_one_place()
        self.nothing_is_withheld()
        self.no_silent_waiting()

    def _jobs(self):
        return {id: job for m in self._world.machines.values() for id, job in m.jobs.items()}

    def whole_or_nothing(self):
        promise, state = "whole or nothing", self._world.state
        for run in state.runs.values():
            unfinished = state.unfinished_of(run)
            fleets = {a.seat.instance_name.rpartition("-")[0] for a in unfinished if a.seat}
            require(len(fleets) <= 1, promise, f"{run.name} is in the fleets {fleets}")
            gang = state.gang_of(unfinished[0]) if unfinished else []
            seats = [attempt.seat for attempt in gang]
            require(all(seats) or not any(seats), promise, f"{run.name} is partly placed")
            gate = (run.id, gang[0].try_num) if len(gang) > 1 else None
            if gate and all(a.is_ready for a in gang) and gate not in self._opened:
                self._opened.add(gate)
                known = [state.instances.get(a.seat.instance_id) for a in gang if not a.is_finished]
                down = [instance.name for instance in known if instance.fault]
                require(not down, promise, f"the gate of {run.name} opened without {down}")
        jobs = self._jobs()
        for attempt_id in [
            id for id, job in jobs.items() if job.has_run and id not in self._checked
        ]:
            self._checked.add(attempt_id)
            attempt = self._attempts[attempt_id]
            same_try = (attempt.run_id, attempt.try_num)
            gang = [a.id for a in self._attempts.values() if (a.run_id, a.try_num) == same_try]
            ready = [id for id in gang if id in jobs and _was_ready(jobs[id])]
            require(len(gang) in (1, len(ready)), promise, f"{attempt_id} began before the rest")

    def nothing_is_booked_twice(self):
        promise = "nothing is booked twice"
        for fleet in self._world.state.fleets.values():
            if fleet.is_elastic and (most := fleet.configuration.nodes.max):
                held = len(self._world.state.hosts_of(fleet.id))
                require(held <= most, promise, f"{fleet.name} has {held} instances")
        for cloud in self._world.clouds.values():
            for name, count in Counter(
                r.order.name.rpartition("-")[0] for r in cloud.alive
            ).items():
                fleet = self._world.state.fleet_named(self._world.caller.project.id, name)
                most = (fleet.configuration.nodes.max or count) if fleet else 0
                require(count <= most, promise, f"{name} has {count} machines")
            mounting = [
                (mount.devices, each.listed.id)
                for each in cloud.alive
                for job in each.machine.live_jobs
                for mount in job.launch.container.disks
                if each.listed.phase is Phase.ALIVE and not each.machine.is_cut_off
            ]
            attached = [((f"/dev/{disk}",), id) for disk, id in cloud.attachments.items()]
            require(mounting in ([], attached), promise, f"{mounting} mount, and {attached} have")
        for name, machine in self._world.machines.items():
            if not (live := [job.launch for job in machine.live_jobs if not job.launch.demand]):
                continue
            gpus = Counter(gpu.id for launch in live for gpu in launch.gpus)
            require(max(gpus.values(), default=1) == 1, promise, f"{name} shares GPUs: {gpus}")
            shares = [self._attempts[launch.attempt_id].seat.share for launch in live]
            used = sum(share.blocks for share in shares)
            require(used <= shares[0].total_blocks, promise, f"{name} is overfull")

    def an_update_leaves_no_gap(self):
        """We take a replica out of service only if the others suffice, or must have its port."""
        promise, state = "an update leaves no gap", self._world.state
        was_serving = self._serving
        self._serving = {a.id for a in state.attempts.values() if a.is_serving}
        for attempt in filter(None, map(state.attempts.get, was_serving - self._serving)):
            run = state.runs[attempt.run_id]
            if attempt.reason == "scaled_down" and not fixed_port(run.spec.configuration):
                left = sum(each.is_serving for each in state.attempts_of(run))
                wanted = sum(run.service.wanted.values())
                had = sum(each.id in was_serving for each in state.attempts_of(run))
                others_failed = any(
                    each.id in was_serving - self._serving and each.reason != "scaled_down"
                    for each in state.attempts_of(run)
                )
                is_whole = left >= min(wanted, had) or others_failed
                require(is_whole, promise, f"{run.name} is down to {left} of {wanted}")

    def a_request_is_not_cut_off(self, job, sent_at, was_listening):
        promise, attempt = "an update leaves no gap", self._attempts[job.launch.attempt_id]
        require(was_listening, promise, f"{attempt.id} got a request before it listened")
        if job.ended and job.ended.ending is Ending.STOPPED and attempt.reason == "scaled_down":
            run = self._world.state.runs.get(attempt.run_id)
            had_grace = (job.ended.at - sent_at).total_seconds() >= job.launch.stop_duration_seconds
            is_excused = had_grace or not run or run.reason or attempt.id in self._given_up_on
            require(is_excused, promise, f"{attempt.id} was stopped under an open request")

    def one_fact_one_place(self):
        promise, state = "one fact, one place", self._world.state
        seats = [a.seat for a in state.attempts.values() if a.seat and not a.is_finished]
        for fleet in state.fleets.values():
            for shown in fleet_view(fleet, state)["instances"]:
                held = sum(seat.share.blocks for seat in seats if seat.instance_id == shown["id"])
                what = f"{shown['name']} shows {shown['busy_blocks']} busy, and jobs hold {held}"
                require(shown["busy_blocks"] == held, promise, what)
        jobs = self._jobs()
        for attempt in state.attempts_on_clusters():
            shown, true = (
                attempt.seat.listing.instance_type,
                getattr(jobs.get(attempt.id), "node", ""),
            )
            require(
                shown in ("", true), promise, f"{attempt.id} is on {true}, and shown on {shown}"
            )

    def memory_is_the_database(self, rows):
        """Call it only while no commit is under way."""
        ours, stored = self._world.state, State(rows)
        for name in ("runs", "attempts", "instances", "fleets"):
            same = getattr(ours, name) == getattr(stored, name)
            require(same, "one fact, one place", f"the {name} in memory are not those stored")
        require(hosts(ours) == hosts(stored), "one fact, one place", "the inventory is stale")

    def the_plan_is_the_decision(self, spec, caller=None):
        world, caller = self._world, caller or self._world.caller
        wake_at = world.control.writer.cycle.wake_at
        if wake_at and wake_at <= world.clock.now():
            return
        if world.state.due_by(world.clock.now()) or runs.active_run(world.state, caller, spec):
            return
        with world.control.writer.rehearsal() as tx:
            plan = plan_run(tx, caller, spec, View())
        planned = "waits" if plan.waits else "fails"
        if isinstance(plan.outcome, Placed):
            planned = [pick.instance.name for pick in plan.outcome.picks] or plan.outcome.fleet.name

        tx = Transaction(world.state, world.clock)
        run_id = runs.apply(tx, caller, spec, seen=None, force=False).id
        advance(tx)
        run = world.state.runs.get(run_id)
        decided = "waits" if run else "fails"
        if run and run.status is RunStatus.PROVISIONING:
            decided = [attempt.seat.instance_name for attempt in world.state.attempts_of(run)]
            fleet = world.state.fleets[run.fleet_id]
            decided = fleet.name if world.state.attempts_of(run)[0].seat.demand else decided
        victims = _preempted_by(spec.run_name, tx)
        tx.take_back()
        if plan.victims or victims:
            # Victims that have no machine yet are gone at once, and then it need not wait.
            planned, decided = set(plan.victims), victims
        require(planned == decided, "the plan is the decision", f"{planned} became {decided}")

    def nothing_is_withheld(self):
        """Only our own commitments keep a run from room that there is, or from a cluster."""
        state = self._world.state
        for ticket in (ticket for line in state.queue.lines.values() for ticket in line):
            blocked = self._world.control.writer.cycle.holdup(ticket)
            for report in blocked.fleets if blocked else ():
                for finding in report.findings:
                    nodes = self._world.clusters[finding.cluster.region].nodes.values()
                    gpus = ticket.request.kinds[0].resources.gpu.count.min
                    suiting = sum(node.shape.capacity.gpus >= gpus for node in nodes)
                    is_wrong = finding.holdup is Holdup.TOO_SMALL and suiting >= blocked.jobs
                    require(not is_wrong, "nothing is withheld", f"{ticket.run_name} is not sent")
        usage = Shares(state.inventory, self._world.clock.now()).usage
        heads = (line[0] for line in state.queue.lines.values())
        first = min(heads, key=lambda each: each.turn(usage(each.line)), default=None)
        holdup = first and self._world.control.writer.cycle.holdup(first)
        if first and not (holdup and holdup.request.excesses):
            has_room = isinstance(place(state.inventory, first.request), Placed)
            require(not has_room, "nothing is withheld", f"{first.run_name} is first, and has room")

    def a_crash_loses_and_repeats_nothing(self, records, accepted):
        promise, jobs = "a crash loses and repeats nothing", self._jobs()
        require(accepted <= {record.run.id for record in records}, promise, "a run is gone")
        for record in records:
            ran = {a.try_num for a in record.attempts if a.id in jobs and jobs[a.id].has_run}
            was_preempted = any(attempt.reason == "preempted" for attempt in record.attempts)
            may_repeat = record.run.retry or record.run.serving or was_preempted
            require(may_repeat or len(ran) <= 1, promise, f"{record.run.name} ran twice")
            for attempt in record.attempts:
                job = jobs.get(attempt.id)
                if not job or not job.has_run or attempt.id in self._given_up_on:
                    continue
                stored = (self._world.store.logs.read(attempt.id, 0, -1), attempt.exit_status)
                true = (job.output, job.ended.exit_status)
                require(stored == true, promise, f"{record.run.name} has {stored}, not {true}")
                was_lost = attempt.reason == "executor_error"
                require(was_lost <= (job.ended.ending is Ending.LOST), promise, "it wasn't lost")

    def nothing_leaks(self):
        state = self._world.state
        stopped = (attempt for attempt in state.attempts_on_clusters() if attempt.reason)
        self._given_up_on |= {a.id for a in stopped if state.inventory.clusters["lab"].fault}
        for cloud in self._world.clouds.values():
            gone = (each for each in cloud.rented.values() if each.listed.phase is not Phase.ALIVE)
            ended = {
                id
                for each in gone
                for id, job in each.machine.jobs.items()
                if id not in each.machine.buried
            }
            self._given_up_on |= ended
        for host, machine in machines_of(self._world):
            self._given_up_on |= set(host.instance.lost_attempts)
            if host.condition is Condition.READY:
                live = machine.live_jobs
                held = {attempt.id for attempt in state.attempts_on(host.instance.id)}
                strays = {job.launch.attempt_id for job in live} - held
                require(
                    not strays, "nothing leaks", f"{host.instance.name} is offered under {strays}"
                )

    def nothing_is_left(self):
        places = {host.instance.name: machine for host, machine in machines_of(self._world)}
        for name, machine in (places | self._world.clusters).items():
            kept = machine.jobs.keys() - machine.buried
            require(not kept, "nothing leaks", f"{name} still keeps {kept}")
        for cloud in self._world.clouds.values():
            left = (cloud.alive, cloud.groups, cloud.attachments, self._world.state.rentals)
            require(not any(left), "nothing leaks", f"the cloud still has {left}")

    def no_silent_waiting(self):
        for run in self._world.state.runs.values():
            if self._world.state.queue.of_run(run.id):
                attempts = tuple(self._world.state.attempts_of(run))
                answer = why(RunRecord(run, attempts, None), self._world.control)
                # For a whole run, the last line is only its place in the queue.
                causes = answer.details if run.places_singly else answer.details[1:]
                is_told = answer.verdict is not None and answer.next_step and causes
                require(is_told, "no silent waiting", f"{answer.summary} {answer.details}")


def _preempted_by(name, tx):
    attempts = (step.after for step in tx.journal if isinstance(step.after, Attempt))
    victims = (a for a in attempts if a.reason == "preempted" and f'"{name}"' in a.message)
    return {tx.state.runs[attempt.run_id].name for attempt in victims}


def _was_ready(job):
    return any(isinstance(fact, Ready) for fact in job.facts)
