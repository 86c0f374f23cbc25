"""What a container is to be, and how each engine wants to hear it."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

from .engine import Engine
from .init import MEMORY_FOLDER
from .network import LOOPBACK

_CPU_PERIOD_MICROSECONDS = 100_000
_MEMORY_FOLDER_OPTIONS = ("mode=1777", "size=16m")


class Definition(NamedTuple):
    image: str
    command: Sequence[str]
    labels: Mapping[str, str]
    env: Mapping[str, str] = {}
    working_dir: str = "/"
    user: str = ""
    has_init: bool = False
    """The command is our own init. Otherwise it runs under the engine's."""
    privileged: bool = False
    capabilities: Sequence[str] = ()
    mounts: Sequence[tuple[str, str]] = ()
    cpu_millis: int | None = None
    memory_bytes: int | None = None
    shm_bytes: int | None = None
    host_network: bool = True
    published_port: int | None = None
    """The engine leads a free port of the host's loopback to it."""
    nvidia_ids: Sequence[str] = ()
    devices: Sequence[str] = ()
    device_groups: Sequence[int] = ()
    locks_memory: bool = False


def create_container(engine: Engine, definition: Definition) -> str:
    # Podman takes Docker's form too, but there it silently drops a request for GPUs.
    if engine.is_podman:
        created = engine.call("POST", "/libpod/containers/create", _for_podman(definition))
    else:
        created = engine.call("POST", "/containers/create", _for_docker(definition))
    return str(created["Id"])


def _for_docker(it: Definition) -> dict[str, Any]:
    # Only `Binds` has the engine create a folder that this user can't, but it splits at colons.
    binds = [mount for mount in it.mounts if ":" not in "".join(mount)]
    gpus = {"Driver": "nvidia", "DeviceIDs": it.nvidia_ids, "Capabilities": [["gpu"]]}
    ports = [f"{it.published_port}/tcp"] if it.published_port else []
    return {
        "Image": it.image,
        "Entrypoint": it.command,
        "Env": [f"{name}={value}" for name, value in it.env.items()],
        "WorkingDir": it.working_dir,
        "User": it.user,
        "Labels": it.labels,
        "OpenStdin": it.has_init,
        "StdinOnce": it.has_init,
        "Healthcheck": {"Test": ["NONE"]},
        "ExposedPorts": {port: {} for port in ports},
        "HostConfig": {
            "Init": not it.has_init,
            "Tmpfs": {MEMORY_FOLDER: ",".join(_MEMORY_FOLDER_OPTIONS)} if it.has_init else {},
            "LogConfig": {"Type": "none"},
            "NetworkMode": "host" if it.host_network else "default",
            "PortBindings": {port: [{"HostIp": LOOPBACK, "HostPort": ""}] for port in ports},
            "Privileged": it.privileged,
            "CapAdd": it.capabilities,
            "Binds": [f"{source}:{target}" for source, target in binds],
            "Mounts": [
                {"Type": "bind", "Source": source, "Target": target}
                for source, target in it.mounts
                if (source, target) not in binds
            ],
            "CpuPeriod": _CPU_PERIOD_MICROSECONDS if it.cpu_millis else 0,
            "CpuQuota": _cpu_quota(it),
            "Memory": it.memory_bytes or 0,
            "MemorySwap": it.memory_bytes or 0,
            "ShmSize": it.shm_bytes or 0,
            "DeviceRequests": [gpus] if it.nvidia_ids else [],
            "Devices": [
                {"PathOnHost": path, "PathInContainer": path, "CgroupPermissions": "rwm"}
                for path in it.devices
            ],
            "GroupAdd": [str(group) for group in it.device_groups],
            "Ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}] if it.locks_memory else [],
        },
    }


def _for_podman(it: Definition) -> dict[str, Any]:
    mounts = [
        {"type": "bind", "source": source, "destination": target, "options": ["rbind"]}
        for source, target in it.mounts
    ]
    if it.has_init:
        tmpfs = {"type": "tmpfs", "source": "tmpfs", "destination": MEMORY_FOLDER}
        mounts.append({**tmpfs, "options": _MEMORY_FOLDER_OPTIONS})
    limits: dict[str, Any] = {"pids": {"limit": -1}}  # Its default of 2048 counts threads too.
    if it.cpu_millis:
        limits["cpu"] = {"period": _CPU_PERIOD_MICROSECONDS, "quota": _cpu_quota(it)}
    if it.memory_bytes:
        limits["memory"] = {"limit": it.memory_bytes, "swap": it.memory_bytes}
    devices = [*it.devices, *(f"nvidia.com/gpu={uuid}" for uuid in it.nvidia_ids)]
    memlock = {"type": "memlock", "soft": 2**64 - 1, "hard": 2**64 - 1}
    mapping = {"host_ip": LOOPBACK, "container_port": it.published_port}
    return {
        "image": it.image,
        "entrypoint": it.command,
        "env": it.env,
        "httpproxy": False,
        "work_dir": it.working_dir,
        "create_working_dir": True,
        "user": it.user,
        "labels": it.labels,
        "stdin": it.has_init,
        "healthconfig": {"Test": ["NONE"]},
        "init": not it.has_init,
        "systemd": "false",
        "log_configuration": {"driver": "none"},
        "pidns": {"nsmode": "private"},
        "netns": {"nsmode": "host" if it.host_network else "default"},
        "portmappings": [mapping] if it.published_port else [],
        "privileged": it.privileged,
        "cap_add": it.capabilities,
        "mounts": mounts,
        "resource_limits": limits,
        "shm_size": it.shm_bytes,
        "devices": [{"path": path} for path in devices],
        "groups": [str(group) for group in it.device_groups],
        "r_limits": [memlock] if it.locks_memory else [],
        # SELinux would deny both, and relabelling would change the user's own folders.
        "selinux_opts": ["disable"] if it.mounts or devices else [],
    }


def _cpu_quota(it: Definition) -> int:
    """The kernel takes no less than a millisecond."""
    return max(it.cpu_millis * _CPU_PERIOD_MICROSECONDS // 1000, 1000) if it.cpu_millis else 0
