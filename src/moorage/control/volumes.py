"""What users do to volumes, and what becomes of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage.control.errors import AlreadyExists, NotFound, Refused
from moorage.control.events import record
from moorage.control.names import made_up_name
from moorage.control.runs import Caller
from moorage.control.state import State
from moorage.control.transaction import Transaction
from moorage.model.job import kinds_of
from moorage.model.volume import Volume, VolumeStatus, names_in
from moorage.spec.errors import Problem, SpecError, did_you_mean, either, show
from moorage.spec.mounts import VolumeMount
from moorage.spec.submission import submission_problems
from moorage.spec.volume import CloudVolume, ElasticVolume, KubernetesVolume


def create(
    tx: Transaction, caller: Caller, configuration: CloudVolume | KubernetesVolume | ElasticVolume
) -> Volume:
    if not isinstance(configuration, KubernetesVolume) or not tx.state.inventory.clusters:
        raise SpecError(
            [Problem(("backend",), f"this server has no {configuration.backend} backend")]
        )
    if problems := [*submission_problems(configuration), *_problems(tx.state, configuration)]:
        raise SpecError(problems)
    name = configuration.name or made_up_name(tx.clock.new_id())
    if name in tx.state.volumes[caller.project.id]:
        raise AlreadyExists(f'Volume "{name}" exists. To change it, delete it first.')
    ids = (tx.clock.new_id(), caller.project.id, caller.user.id)
    volume = tx.add(
        Volume(*ids, name, configuration.model_copy(update={"name": name}), tx.clock.now())
    )
    record(tx, volume, "Submitted", caller.user.id)
    return volume


def _problems(state: State, volume: KubernetesVolume) -> Iterator[Problem]:
    if volume.region not in state.inventory.clusters:
        regions = either(map(show, state.inventory.clusters))
        yield Problem(("region",), f"expected {regions}, got {show(volume.region)}")
    if isinstance(volume.auto_cleanup_duration, int):
        yield Problem(("auto_cleanup_duration",), "is not supported yet")
    if volume.tags:
        yield Problem(("tags",), "is not supported yet")


def delete(tx: Transaction, caller: Caller, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        volume = find(tx.state, caller, name)
        if users := users_of(tx.state, volume):
            raise Refused(
                f'Volume "{name}" is used by {", ".join(map(show, users))}. Stop that first.'
            )
        record(tx, volume, "Deletion requested", caller.user.id)
        if volume.is_adopted or volume.configuration.region not in tx.state.inventory.clusters:
            tx.remove(volume)
        else:
            tx.replace(volume, replace(volume, status=VolumeStatus.DELETING, message=None))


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


def provided(tx: Transaction, volume: Volume, size_bytes: int | None, failure: str | None) -> None:
    if tx.state.volumes[volume.project_id].get(volume.name) == volume:
        status = VolumeStatus.FAILED if failure else VolumeStatus.ACTIVE
        tx.replace(volume, replace(volume, status=status, size_bytes=size_bytes, message=failure))
        record(tx, volume, f"Failed: {failure}" if failure else "Active")


def stalled(tx: Transaction, volume: Volume, message: str) -> None:
    if tx.state.volumes[volume.project_id].get(volume.name) == volume:
        tx.replace(volume, replace(volume, message=message))


def deleted(tx: Transaction, volume: Volume) -> None:
    if tx.state.volumes[volume.project_id].get(volume.name) == volume:
        record(tx, volume, "Deleted")
        tx.remove(volume)
