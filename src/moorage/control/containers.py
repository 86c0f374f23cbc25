"""The container that a job runs in."""

import sys

from moorage.backends.executor import Container, DiskMount, Mount, RegistryLogin, VolumeMount
from moorage.control.control import Control
from moorage.control.keys import key_pair
from moorage.control.policy import Policy
from moorage.control.secrets import Opened
from moorage.control.state import State
from moorage.model.attempt import Attempt
from moorage.model.hardware import GIB
from moorage.model.job import Job
from moorage.model.run import Run
from moorage.model.volume import Volume
from moorage.spec import mounts
from moorage.spec.mounts import InstanceMount
from moorage.spec.runs import BaseRun
from moorage.spec.volume import KubernetesVolume

_START_DOCKER = "start-dockerd"
_MAKE_VENV = (
    'export DSTACK_VENV_DIR="${{DSTACK_VENV_DIR:-/dstack/venv}}"'
    ' && uv venv --quiet --seed --allow-existing --python {version} "$DSTACK_VENV_DIR"'
    ' && . "$DSTACK_VENV_DIR/bin/activate"'
)


def container_for(attempt: Attempt, job: Job, control: Control, secrets: Opened) -> Container:
    assert attempt.seat is not None
    run = control.state.runs[attempt.run_id]
    configuration, share, resources = job.configuration, attempt.seat.share, job.resources
    cpu_millis: int | None = max(share.cpu_millis, 1000)
    memory_bytes: int | None = share.memory_bytes
    is_local = control.state.instances[attempt.seat.instance_id].division == "per-device"
    if is_local:
        # A job was given only the least that it asks for here, and may use up to the most.
        cpu_millis = resources.cpu.count.max and resources.cpu.count.max * 1000
        memory_bytes = _bytes(resources.memory.max)
    elif attempt.seat.listing.zone and share.blocks == share.total_blocks:
        # What it was sold with is a little more than it has, which engines refuse.
        cpu_millis = memory_bytes = None
    mounted = _volumes(run, job, control.state)
    auth = configuration.registry_auth
    is_gang = run.serving is None and len(control.state.gang_of(attempt)) > 1
    return Container(
        image=image_of(configuration, control.policy),
        registry_login=(
            RegistryLogin(secrets.fill(auth.username), secrets.fill(auth.password))
            if auth
            else None
        ),
        user=configuration.user,
        privileged=bool(configuration.privileged or configuration.docker),
        mounts=tuple(
            Mount(mount.instance_path, mount.path)
            for mount in configuration.volumes
            if isinstance(mount, InstanceMount)
        ),
        volumes=tuple(
            VolumeMount(volume.backend_name, mount.path, volume.configuration.read_only)
            for mount, volume in mounted
            if isinstance(volume.configuration, KubernetesVolume)
        ),
        disks=tuple(
            DiskMount(volume.disk.devices, mount.path, may_format=volume.disk.is_blank)
            for mount, volume in mounted
            if volume.disk
        ),
        cpu_millis=cpu_millis or None,
        memory_bytes=memory_bytes,
        shm_bytes=_bytes(resources.shm_size),
        # Jobs that share a host would fight over ports such as torchrun's.
        host_network=run.serving is None if is_local else share.blocks == share.total_blocks,
        peer_key=key_pair(f"peers of {run.id}", control.store.vault) if is_gang else None,
    )


def _volumes(run: Run, job: Job, state: State) -> list[tuple[mounts.VolumeMount, Volume]]:
    found = state.volumes_of(run.project_id, job)
    for mount in job.configuration.volumes:
        if not isinstance(mount, InstanceMount) and all(mount != each for each, _ in found):
            raise ValueError(f"the volume for {mount.path} is gone")
    return found


def image_of(configuration: BaseRun, policy: Policy) -> str:
    if configuration.docker:
        return policy.docker_image
    return configuration.image or (
        policy.nvcc_image if configuration.nvcc else policy.default_image
    )


def image_setup(configuration: BaseRun) -> tuple[str, ...]:
    """Shell lines that make one of the server's images ready for the user's commands."""
    if configuration.image:
        return ()
    if configuration.docker:
        return (_START_DOCKER,)
    if configuration.python:
        return (_MAKE_VENV.format(version=configuration.python),)
    make_venv = _MAKE_VENV.format(version="{}.{}".format(*sys.version_info))
    return (f"if command -v uv >/dev/null; then {make_venv}; fi",)


def _bytes(gigabytes: float | None) -> int | None:
    return round(gigabytes * GIB) if gigabytes else None
