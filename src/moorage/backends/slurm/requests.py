"""Turns a launch into the options of `sbatch`."""

import hashlib
import math
import re
from collections.abc import Sequence

from moorage.agent.slurm.protocol import Engine, Request
from moorage.backends.executor import Launch
from moorage.backends.slurm.picture import Picture, Place
from moorage.backends.slurm.settings import SlurmSettings
from moorage.model.cluster import Demand
from moorage.model.hardware import MIB

_SETUP_MINUTES = 15
_ENDLESS_GRACE_SECONDS = 300


def allocation_id(launch: Launch) -> str:
    return (launch.demand and launch.demand.gang_id) or launch.attempt_id


def request_for(
    launch: Launch,
    picture: Picture,
    settings: SlurmSettings,
    installation_id: str,
    engine: Engine | None,
) -> Request:
    demand, listening = launch.demand, launch.listening
    assert demand is not None
    size = len(launch.peers) if demand.gang_id else 1
    cpus = max(math.ceil(demand.least.cpu_millis / 1000), 1)
    name = _job_name(launch, settings, installation_id)
    places = [place for place in picture.places if _suits(place, demand)]
    gres_types = {place.gres_type for place in places}
    if demand.least.gpus and len(gres_types) > 1:
        # Only one type can be named, and without a type a mixed node may give any of its cards.
        places = [place for place in places if not place.is_mixed] or places[:1]
        gres_types = {place.gres_type for place in places}
    partitions = _partitions(places, launch, size, picture, settings)
    gres_type = gres_types.pop() if len(gres_types) == 1 and demand.least.gpus else ""
    gres = ":".join(filter(None, ("gpu", gres_type, str(demand.least.gpus))))
    options = {
        "job-name": name,
        "comment": f"moorage installation {installation_id}",
        "nodes": size,
        "ntasks-per-node": 1,
        "cpus-per-task": cpus,
        # Left out if 0, which to Slurm is all that the node has.
        "mem": math.ceil(demand.least.memory_bytes / MIB),
        "gres": gres if demand.least.gpus else None,
        "partition": ",".join(partitions),
        "time": _time_limit(launch, partitions, picture),
        "account": settings.account,
        "qos": settings.qos,
        "export": "ALL",
    }
    return Request(
        name=name,
        size=size,
        cpus=cpus,
        options=["--no-requeue", *(f"--{key}={value}" for key, value in options.items() if value)],
        excluded_nodes=_others(places, partitions, gres_type, demand, picture),
        fixed_port=listening.port if listening and not listening.may_differ else None,
        engine=engine,
        patience_seconds=demand.patience_seconds,
    )


def _job_name(launch: Launch, settings: SlurmSettings, installation_id: str) -> str:
    """We find and cancel jobs by this alone. `squeue` shows its start, so the label comes first."""
    identity = f"{installation_id} {settings.name} {allocation_id(launch)}"
    label = re.sub(r"[^A-Za-z0-9_-]", "-", launch.label)[:48] or "job"
    return f"{label}.moorage-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def _suits(place: Place, demand: Demand) -> bool:
    shape = place.node.shape
    if demand.arch not in (None, shape.arch):
        return False
    if not demand.least.gpus:
        return bool(place.cpu_partitions)
    if not shape.gpu or shape.gpu.model.vendor != demand.gpu_vendor:
        return False
    is_named = not demand.gpu_selectors or shape.gpu.selector in demand.gpu_selectors
    return is_named and shape.gpu.selector not in demand.gpu_exclusions


def _partitions(
    places: Sequence[Place], launch: Launch, size: int, picture: Picture, settings: SlurmSettings
) -> list[str]:
    """Each wish narrows the choice only if it leaves some: Slurm explains a refusal best."""
    demand = launch.demand
    assert demand is not None
    least = demand.least
    roomy: dict[str, int] = {}
    for place in places:
        has = place.node.shape.capacity
        fits = has.cpu_millis >= least.cpu_millis and has.memory_bytes >= least.memory_bytes
        for name in place.gpu_partitions if least.gpus else place.cpu_partitions:
            roomy[name] = roomy.get(name, 0) + (fits and has.gpus >= least.gpus)
    if not roomy:
        return list((settings.gpu_partitions if least.gpus else settings.cpu_partitions) or ())

    def is_for_gpus(name: str) -> bool:
        if settings.gpu_partitions is not None:
            return name in settings.gpu_partitions
        return all(node.gpus for node in picture.members[name])

    minutes, known = math.ceil((launch.max_duration_seconds or 0) / 60), picture.partitions
    chosen = list(roomy)
    for wish in (
        lambda name: roomy[name] >= size and size <= (known[name].max_nodes or size),
        lambda name: minutes <= (known[name].max_minutes or minutes),
        lambda name: known[name].state == "UP",
        lambda name: least.gpus or settings.cpu_partitions or not is_for_gpus(name),
    ):
        chosen = list(filter(wish, chosen)) or chosen
    return chosen


def _others(
    places: Sequence[Place],
    partitions: Sequence[str],
    gres_type: str,
    demand: Demand,
    picture: Picture,
) -> list[str]:
    """The nodes of those partitions that don't suit, but that Slurm could choose."""
    suitable = {place.node.name for place in places}
    nodes = {node.name: node for name in partitions for node in picture.members.get(name, ())}
    return [
        name
        for name, node in nodes.items()
        if name not in suitable
        and (not demand.least.gpus or (gres_type in node.gpus if gres_type else node.gpus))
    ]


def _time_limit(launch: Launch, partitions: Sequence[str], picture: Picture) -> int | None:
    """In minutes. The room around `max_duration` gives way to a partition's limit."""
    if launch.max_duration_seconds is None:
        return None
    grace_seconds = launch.stop_duration_seconds
    grace_seconds = _ENDLESS_GRACE_SECONDS if grace_seconds is None else grace_seconds
    roomy = math.ceil((launch.max_duration_seconds + grace_seconds) / 60) + _SETUP_MINUTES
    limits = (picture.partitions[n].max_minutes for n in partitions if n in picture.partitions)
    return max(min((roomy, *filter(None, limits))), math.ceil(launch.max_duration_seconds / 60))
