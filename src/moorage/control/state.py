"""All that is unfinished, in memory."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from moorage.control.ties import Ties
from moorage.model.account import Member, Project, User
from moorage.model.attempt import Attempt, AttemptStatus, latest_of_each_job
from moorage.model.change import Change, Row
from moorage.model.fitness import defect
from moorage.model.fleet import BATCH_BACKENDS, Allocation, Fleet, FleetStatus, Instance
from moorage.model.hardware import Gpu
from moorage.model.job import Job, kinds_of
from moorage.model.repo import Repo
from moorage.model.run import Run, RunStatus
from moorage.model.secret import Secret
from moorage.model.shape import gpus_in
from moorage.model.usage import Usage
from moorage.model.volume import Volume, VolumeStatus, names_in
from moorage.model.webhook import Notice, Webhook
from moorage.placement.clouds import CloudView
from moorage.placement.inventory import Berth, Holder, Host, Inventory
from moorage.placement.queue import Queue, Ticket
from moorage.placement.request import Request, request_for
from moorage.spec.mounts import VolumeMount


class State:
    """The live rows and their indexes.

    Whenever the event loop runs, this is exactly what has been committed: a transaction changes
    it and changes it back without awaiting. So anything may read it at any time.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.users: dict[str, User] = {}
        """Deleted ones too, as with projects: history refers to them."""
        self.projects: dict[str, Project] = {}
        self.members: dict[str, dict[str, Member]] = defaultdict(dict)
        """By project, then user."""
        self.repos: dict[tuple[str, str, str], Repo] = {}
        self.secrets: dict[str, dict[str, Secret]] = defaultdict(dict)
        """By project, then name."""
        self.webhooks: dict[str, Webhook] = {}
        """By project."""
        self.outboxes: dict[str, list[Notice]] = defaultdict(list)
        """By project, oldest first."""
        self.volumes: dict[str, dict[str, Volume]] = defaultdict(dict)
        """By project, then name."""
        self.fleets: dict[str, Fleet] = {}
        self.instances: dict[str, Instance] = {}
        self.rentals: dict[str, Instance] = {}
        """Those of the instances that are in a cloud."""
        self.runs: dict[str, Run] = {}
        self.services: dict[str, Run] = {}
        """Those of the runs that are."""
        self.ties = Ties()
        self.attempts: dict[str, Attempt] = {}
        self._queue = Queue()
        self._stale_tickets: dict[str, None] = {}
        self._users_by_token_hash: dict[str | None, User] = {}
        self._projects_by_name: dict[str, Project] = {}
        self._instances_by_fingerprint: dict[str, Instance] = {}
        self._runs_by_name: dict[tuple[str, str], Run] = {}
        self._attempts_by_run: dict[str, dict[str, Attempt]] = {}
        self._allocations: dict[str, dict[int, Allocation]] = {}
        self._deadlines: list[tuple[datetime, str]] = []
        self._inventory = Inventory(self.projects)
        self._stale_hosts: dict[str, Instance] = {}
        self._known_holders: dict[str, dict[int, Holder]] = {}
        """By instance. They outlast changes of its own row, of which a restart makes several."""
        for row in rows:
            self._add(row)

    def user_with(self, token_hash: str | None) -> User | None:
        """Only one who can log in."""
        return self._users_by_token_hash.get(token_hash)

    def user_named(self, name: str) -> User | None:
        return next((u for u in self.users.values() if u.name == name and not u.deleted_at), None)

    def project_named(self, name: str) -> Project | None:
        return self._projects_by_name.get(name)

    def run_named(self, project_id: str, name: str) -> Run | None:
        return self._runs_by_name.get((project_id, name))

    def fleets_of(self, project_id: str) -> list[Fleet]:
        return [pool.fleet for pool in self._inventory.pools(project_id)]

    def fleet_named(self, project_id: str, name: str) -> Fleet | None:
        return next((fleet for fleet in self.fleets_of(project_id) if fleet.name == name), None)

    def instance_on(self, fingerprint: str) -> Instance | None:
        return self._instances_by_fingerprint.get(fingerprint)

    def hosts_of(self, fleet_id: str) -> list[Host]:
        hosts = self.inventory.pool(fleet_id).hosts
        return [hosts[num] for num in sorted(hosts)]

    def attempts_of(self, run: Run) -> list[Attempt]:
        """The latest of each job, by replica and job."""
        return latest_of_each_job(self._attempts_by_run.get(run.id, {}).values())

    def unfinished_of(self, run: Run) -> list[Attempt]:
        return [attempt for attempt in self.attempts_of(run) if not attempt.is_finished]

    def gang_of(self, attempt: Attempt) -> list[Attempt]:
        """Those that were placed together with it, itself included."""
        attempts = self.attempts_of(self.runs[attempt.run_id])
        return [each for each in attempts if each.try_num == attempt.try_num]

    def allocations_on(self, instance_id: str) -> list[Allocation]:
        return list(self._allocations.get(instance_id, {}).values())

    def attempts_on(self, instance_id: str) -> list[Attempt]:
        ids = dict.fromkeys(each.attempt_id for each in self.allocations_on(instance_id))
        return [self.attempts[attempt_id] for attempt_id in ids]

    def fault_of(self, instance: Instance) -> str | None:
        if not instance.is_on_cluster:
            return instance.fault
        cluster = self._inventory.clusters.get(instance.listing.region)
        return cluster.fault if cluster else "Its cluster is no longer in the server's settings."

    def cloud_of(self, instance: Instance) -> CloudView | None:
        backends = self._inventory.backends_of(self.fleets[instance.fleet_id].project_id)
        return backends.clouds.get(instance.listing.backend)

    def attempts_on_clusters(self) -> list[Attempt]:
        pools = (
            self.inventory.pool(fleet.id) for fleet in self.fleets.values() if fleet.is_elastic
        )
        hosts = (h for pool in pools for h in pool.hosts.values() if h.instance.is_on_cluster)
        return [attempt for host in hosts for attempt in self.attempts_on(host.instance.id)]

    def run_names_on_clusters(self, project_id: str) -> dict[str, str]:
        """By attempt. The name of another project's run is empty."""
        runs = {each.id: self.runs[each.run_id] for each in self.attempts_on_clusters()}
        return {id_: run.name if run.project_id == project_id else "" for id_, run in runs.items()}

    def volume_for(self, project_id: str, mount: VolumeMount, job_num: int) -> Volume | None:
        known = self.volumes[project_id]
        found = (known[name] for name in names_in(mount, job_num) if name in known)
        return min(found, key=lambda volume: volume.status is not VolumeStatus.ACTIVE, default=None)

    def volumes_of(self, project_id: str, job: Job) -> list[tuple[VolumeMount, Volume]]:
        mounts = (each for each in job.configuration.volumes if isinstance(each, VolumeMount))
        found = ((mount, self.volume_for(project_id, mount, job.job_num)) for mount in mounts)
        return [(mount, volume) for mount, volume in found if volume]

    def holder_of(self, volume: Volume) -> Attempt | None:
        """The unfinished attempt that has a cloud's volume to itself."""
        holder = self._inventory.disk_holders.get((volume.project_id, volume.name))
        run = self.run_named(volume.project_id, holder.run_name) if holder else None
        attempts = self.unfinished_of(run) if run else ()
        return next((a for a in attempts if a.seat and volume.name in a.seat.disks), None)

    def gpus_of(self, attempt: Attempt) -> tuple[Gpu, ...]:
        """The very cards that an unfinished attempt holds."""
        assert attempt.seat is not None
        instance = self.instances[attempt.seat.instance_id]
        if instance.is_on_cluster:
            return ()
        assert instance.hardware is not None
        assert instance.shape is not None
        blocks = [a.block for a in self.allocations_on(instance.id) if a.attempt_id == attempt.id]
        return gpus_in(instance.hardware, instance.shape, blocks)

    def due_by(self, now: datetime) -> list[Run]:
        due = takewhile(lambda deadline: deadline[0] <= now, self._deadlines)
        return [self.runs[run_id] for _, run_id in due]

    @property
    def next_deadline(self) -> datetime | None:
        return self._deadlines[0][0] if self._deadlines else None

    @property
    def inventory(self) -> Inventory:
        """Brought up to date on use, because a host is made of several rows."""
        stale, self._stale_hosts = self._stale_hosts, {}
        for instance in stale.values():
            self._inventory.remove(instance)
        for instance_id in stale:
            if current := self.instances.get(instance_id):
                unfit = defect(current, self.fleets[current.fleet_id])
                self._inventory.put(Host(current, self._holders(instance_id), unfit))
            else:
                self._known_holders.pop(instance_id, None)
        return self._inventory

    @property
    def queue(self) -> Queue:
        """Brought up to date on use, like the inventory."""
        stale, self._stale_tickets = self._stale_tickets, {}
        for run_id in stale:
            self._queue.discard(run_id)
            for ticket in self._tickets(self.runs[run_id]) if run_id in self.runs else ():
                self._queue.add(ticket)
        return self._queue

    def apply(self, change: Change) -> None:
        if change.before:
            self._remove(change.before)
        if change.after:
            self._add(change.after)
        if isinstance(change.row, Fleet) and change.row.id not in self.fleets:
            self._inventory.remove_fleet(change.row.id)
        before, after = change.before, change.after
        if isinstance(before, Run) and isinstance(after, Run) and before.priority != after.priority:
            for seat in filter(None, (attempt.seat for attempt in self.unfinished_of(after))):
                self._mark_stale(seat.instance_id)

    def forget_past_tries(self, run_id: str) -> None:
        """Only once committed: a transaction that is taken back needs them still."""
        run = self.runs.get(run_id)
        latest = {attempt.id for attempt in self.attempts_of(run)} if run else set()
        for attempt in list(self._attempts_by_run.get(run_id, {}).values()):
            if attempt.id not in latest:
                self._remove(attempt)

    def _add(self, row: Row) -> None:
        match row:
            case User():
                self.users[row.id] = row
                if row.can_log_in:
                    self._users_by_token_hash[row.token_hash] = row
                # Where a run may go depends on whether its user is an admin.
                theirs = (run.id for run in self.runs.values() if run.user_id == row.id)
                self._stale_tickets.update(dict.fromkeys(theirs))
            case Project():
                self.projects[row.id] = row
                if not row.deleted_at:
                    self._projects_by_name[row.name] = row
            case Member():
                self.members[row.project_id][row.user_id] = row
            case Repo():
                self.repos[row.project_id, row.user_id, row.repo_id] = row
            case Secret():
                self.secrets[row.project_id][row.name] = row
            case Webhook():
                self.webhooks[row.project_id] = row
            case Notice():
                insort(self.outboxes[row.project_id], row, key=lambda each: each.num)
            case Volume():
                self.volumes[row.project_id][row.name] = row
            case Fleet() if row.status is not FleetStatus.TERMINATED:
                self.fleets[row.id] = row
                self._inventory.put_fleet(row)
                for host in self._inventory.pool(row.id).hosts.values():
                    self._mark_stale(host.instance.id)
            case Instance() if row.finished_at is None:
                self.instances[row.id] = self._stale_hosts[row.id] = row
                if row.rental:
                    self.rentals[row.id] = row
                if row.fingerprint:
                    self._instances_by_fingerprint[row.fingerprint] = row
            case Run() if not row.is_finished:
                self.runs[row.id] = self._runs_by_name[row.project_id, row.name] = row
                self.ties.add(row)
                if row.serving:
                    self.services[row.id] = row
                if row.wake_at:
                    insort(self._deadlines, (row.wake_at, row.id))
                self._stale_tickets[row.id] = None
            case Attempt():
                self.attempts[row.id] = row
                self._attempts_by_run.setdefault(row.run_id, {})[row.id] = row
                if row.seat:
                    self._mark_stale(row.seat.instance_id)
                for disk in self._disks_held_by(row):
                    self._inventory.disk_holders[disk] = self._holder(row)
            case Allocation():
                self._allocations.setdefault(row.instance_id, {})[row.block] = row
                self._mark_stale(row.instance_id)
            case Usage():
                self._inventory.usage[row.fleet_id, row.user_id] = row

    def _remove(self, row: Row) -> None:
        match row:
            case User():
                del self.users[row.id]
                self._users_by_token_hash.pop(row.token_hash, None)
            case Project():
                del self.projects[row.id]
                if not row.deleted_at:
                    del self._projects_by_name[row.name]
            case Member():
                del self.members[row.project_id][row.user_id]
            case Repo():
                del self.repos[row.project_id, row.user_id, row.repo_id]
            case Secret():
                del self.secrets[row.project_id][row.name]
            case Webhook():
                del self.webhooks[row.project_id]
            case Notice():
                outbox = self.outboxes[row.project_id]
                del outbox[bisect_left(outbox, row.num, key=lambda each: each.num)]
            case Volume():
                del self.volumes[row.project_id][row.name]
            case Fleet():
                self.fleets.pop(row.id, None)
            case Instance() if row.finished_at is None:
                self._stale_hosts[row.id] = self.instances.pop(row.id)
                self.rentals.pop(row.id, None)
                self._instances_by_fingerprint.pop(row.fingerprint or "", None)
            case Run() if not row.is_finished:
                del self.runs[row.id], self._runs_by_name[row.project_id, row.name]
                self.ties.remove(row)
                self.services.pop(row.id, None)
                if row.wake_at:
                    del self._deadlines[bisect_left(self._deadlines, (row.wake_at, row.id))]
                self._stale_tickets[row.id] = None
            case Attempt():
                for disk in self._disks_held_by(row):
                    del self._inventory.disk_holders[disk]
                del self.attempts[row.id], self._attempts_by_run[row.run_id][row.id]
                if not self._attempts_by_run[row.run_id]:
                    del self._attempts_by_run[row.run_id]
            case Allocation():
                del self._allocations[row.instance_id][row.block]
                if not self._allocations[row.instance_id]:
                    del self._allocations[row.instance_id]
                self._mark_stale(row.instance_id)
            case Usage():
                del self._inventory.usage[row.fleet_id, row.user_id]

    def _mark_stale(self, instance_id: str) -> None:
        self._known_holders.pop(instance_id, None)
        if instance := self.instances.get(instance_id):
            self._stale_hosts[instance_id] = instance

    def _holders(self, instance_id: str) -> dict[int, Holder]:
        if instance_id not in self._known_holders:
            by_attempt = {each.id: self._holder(each) for each in self.attempts_on(instance_id)}
            held = {a.block: by_attempt[a.attempt_id] for a in self.allocations_on(instance_id)}
            self._known_holders[instance_id] = held
        return self._known_holders[instance_id]

    def _holder(self, attempt: Attempt) -> Holder:
        run, seat = self.runs[attempt.run_id], attempt.seat
        assert seat is not None
        if seat.demand and seat.demand.gang_id:
            is_gang = seat.listing.backend not in BATCH_BACKENDS
        else:
            # Once it is ready, its fellow replicas may be replaced without this host hearing of it.
            is_gang = bool(seat.demand and not attempt.is_ready and self.gang_of(attempt)[1:])
        node = seat.listing.instance_type or seat.likely_node
        return Holder(
            run.name,
            is_stopping=attempt.status is AttemptStatus.TERMINATING,
            is_gang=is_gang,
            port=attempt.port,
            job_id=attempt.id,
            user_id=run.user_id,
            gpus=seat.gpu_count,
            task_priority=run.priority if run.is_task else None,
            began_at=(attempt.started_at or seat.taken_at).timestamp(),
            max_seconds=run.max_seconds,
            berth=Berth(seat.listing.region, node, seat.demand.least)
            if seat.demand and node
            else None,
        )

    def _disks_held_by(self, attempt: Attempt) -> list[tuple[str, str]]:
        names = attempt.seat.disks if attempt.seat and not attempt.is_finished else ()
        return [(self.runs[attempt.run_id].project_id, name) for name in names]

    def _tickets(self, run: Run) -> Iterator[Ticket]:
        if run.places_singly:
            for attempt in self.unfinished_of(run):
                if attempt.seat is None:
                    fleet = self.fleets.get(run.fleet_id or "")
                    request = replace(
                        self._request(run, [run.job_of(attempt)]),
                        fleets=(fleet.name,) if fleet else (),
                        is_later_replica=True,
                        waits=True,
                    )
                    ticket = Ticket.of(run, request)
                    yield replace(ticket, submitted_at=attempt.submitted_at, attempt_id=attempt.id)
        elif run.status is RunStatus.SUBMITTED and not run.is_sweep:
            yield Ticket.of(run, self._request(run, None))

    def _request(self, run: Run, jobs: Sequence[Job] | None) -> Request:
        others = (fleet for fleet in self.fleets_of(run.project_id) if not fleet.built_in)
        mounting = jobs or kinds_of(run.spec) if run.spec.configuration.volumes else ()
        volumes = [each for job in mounting for _, each in self.volumes_of(run.project_id, job)]
        by_admin = self.users[run.user_id].is_admin
        return replace(
            request_for(run.spec, run.project_id, by_admin=by_admin, jobs=jobs),
            refusals=run.refusals,
            turned_down=run.turned_down,
            volume_site=volumes[0].site if volumes else None,
            disks=tuple(dict.fromkeys(volume.name for volume in volumes if volume.disk)),
            predates_fleets=all(run.submitted_at < fleet.created_at for fleet in others),
            waits=run.waits_for_room or run.waits_its_turn,
        )
