"""What users do to volumes, and what becomes of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from moorage.control import access
from moorage.control.errors import AlreadyExists, NotFound, Refused
from moorage.control.events import record
from moorage.control.names import made_up_name
from moorage.control.progress import save
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.account import Role
from moorage.model.job import kinds_of
from moorage.model.volume import Disk, Volume, VolumeStatus, names_in
from moorage.placement.clouds import CloudView
from moorage.spec.errors import Problem, SpecError, did_you_mean, either, show
from moorage.spec.mounts import VolumeMount
from moorage.spec.submission import submission_problems
from moorage.spec.volume import CloudVolume, ElasticVolume, KubernetesVolume


def create(
    tx: Transaction, caller: Caller, configuration: CloudVolume | KubernetesVolume | ElasticVolume
) -> Volume:
    access.require_member(tx.state, caller.user, caller.project)
    backends = tx.state.inventory.backends_of(caller.project.id)
    if isinstance(configuration, ElasticVolume) or configuration.backend not in backends.names:
        raise SpecError(
            [Problem(("backend",), f"this project has no {configuration.backend} backend")]
        )
    if problems := [
        *submission_problems(configuration),
        *_problems(tx.state, caller, configuration),
    ]:
        raise SpecError(problems)
    name = configuration.name or made_up_name(tx.clock.new_id())
    if name in tx.state.volumes[caller.project.id]:
        raise AlreadyExists(f'Volume "{name}" exists. To change it, delete it first.')
    ids = (tx.clock.new_id(), caller.project.id, caller.user.id)
    volume = tx.add(
        Volume(*ids, name, configuration.model_copy(update={"name": name}), tx.clock.now())
    )
    if volume.is_adopted:
        # The server's account reaches disks that are none of this project's business.
        access.require_admin(tx.state, caller.user, "make a volume of storage that exists already")
    record(tx, volume, "Submitted", caller.user.id)
    return volume


def _problems(
    state: State, caller: Caller, volume: CloudVolume | KubernetesVolume
) -> Iterator[Problem]:
    regions = state.inventory.backends_of(caller.project.id).regions_of(volume.backend)
    if regions and volume.region not in regions:
        advice = did_you_mean(volume.region, regions) or f" There is {either(map(show, regions))}."
        yield Problem(("region",), f"this project has no region {show(volume.region)}.{advice}")
    elif isinstance(volume, CloudVolume):
        zones = regions.get(volume.region)
        if zones and volume.availability_zone not in (None, *zones):
            yield Problem(("availability_zone",), f"expected {either(map(show, zones))}")
    if volume.tags and isinstance(volume, KubernetesVolume):
        yield Problem(("tags",), "can't take effect on a cluster")
    known = (each for of_project in state.volumes.values() for each in of_project.values())
    for other in known if isinstance(volume, CloudVolume) and volume.volume_id else ():
        if other.backend_name == getattr(volume, "volume_id", None):
            yield Problem(("volume_id",), "another volume already is that one")


def delete(tx: Transaction, caller: Caller, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        volume = find(tx.state, caller, name)
        deed = f'delete volume "{name}"'
        access.require_owner(
            tx.state, caller.user, caller.project, volume.user_id, Role.MANAGER, deed
        )
        if users := users_of(tx.state, volume):
            raise Refused(
                f'Volume "{name}" is used by {", ".join(map(show, users))}. Stop that first.'
            )
        retire(tx, volume, "Deletion requested", caller.user.id)


def retire(tx: Transaction, volume: Volume, message: str, actor_id: str | None = None) -> None:
    record(tx, volume, message, actor_id)
    is_attached = volume.disk is not None and volume.disk.machine_id is not None
    if is_in_reach(tx.state, volume) and (is_attached or not volume.is_adopted):
        tx.replace(volume, replace(volume, status=VolumeStatus.DELETING, message=None))
    else:
        tx.remove(volume)


def is_in_reach(state: State, volume: Volume) -> bool:
    cluster = state.inventory.clusters.get(volume.site.region)
    return bool(cloud_of(state, volume) or (cluster and cluster.backend == volume.site.backend))


def cloud_of(state: State, volume: Volume) -> CloudView | None:
    return state.inventory.backends_of(volume.project_id).clouds.get(volume.site.backend)


def users_of(state: State, volume: Volume) -> list[str]:
    """The unfinished runs that name it, even if only as one of several."""
    return [
        run.name
        for run in state.runs.values()
        if run.project_id == volume.project_id
        and any(
            volume.name in names_in(mount, job.job_num)
            for spec in run.specs.values()
            for mount in spec.configuration.volumes
            if isinstance(mount, VolumeMount)
            for job in kinds_of(spec)
        )
    ]


def find(state: State, caller: Caller, name: str) -> Volume:
    volumes = state.volumes[caller.project.id]
    if name not in volumes:
        raise NotFound(f"There is no volume {show(name)}.{did_you_mean(name, volumes)}")
    return volumes[name]


def provided(
    tx: Transaction,
    volume: Volume,
    size_bytes: int | None,
    failure: str | None,
    disk: Disk | None = None,
) -> None:
    if tx.state.volumes[volume.project_id].get(volume.name) == volume:
        status = VolumeStatus.FAILED if failure else VolumeStatus.ACTIVE
        tx.replace(
            volume,
            replace(
                volume,
                status=status,
                size_bytes=size_bytes,
                message=failure,
                disk=disk,
                last_used_at=tx.clock.now(),
            ),
        )
        record(tx, volume, f"Failed: {failure}" if failure else "Active")


def stalled(tx: Transaction, volume: Volume, message: str) -> None:
    if current := _current(tx, volume):
        tx.replace(current, replace(current, message=message))


def disk_changed(tx: Transaction, volume: Volume, /, **changes: Any) -> None:
    current = _current(tx, volume)
    if current and current.disk and (disk := replace(current.disk, **changes)) != current.disk:
        tx.replace(current, replace(current, disk=disk, message=None))
        if holder := tx.state.holder_of(current):
            save(tx, tx.state.runs[holder.run_id])


def machine_for(state: State, volume: Volume) -> str | None:
    """The one that its disk should be attached to."""
    holder = state.holder_of(volume)
    instance = state.rentals.get(holder.seat.instance_id) if holder and holder.seat else None
    rental = instance.rental if instance and not instance.is_booting else None
    return rental.machine_id if rental else None


def withdraw_disk(tx: Transaction, volume: Volume, machine_id: str) -> bool:
    """Whether it may be detached. A job placed there meanwhile may be mounting it already."""
    if machine_for(tx.state, volume) == machine_id:
        return False
    disk_changed(tx, volume, devices=())
    return True


def _current(tx: Transaction, volume: Volume) -> Volume | None:
    current = tx.state.volumes[volume.project_id].get(volume.name)
    return current if current and current.id == volume.id else None


def deleted(tx: Transaction, volume: Volume) -> None:
    if tx.state.volumes[volume.project_id].get(volume.name) == volume:
        record(tx, volume, "Deleted")
        tx.remove(volume)
