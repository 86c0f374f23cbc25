"""The parts of a pod's manifest that the scheduler reads."""

from collections import defaultdict
from collections.abc import Callable

from moorage.backends.kubernetes import names
from moorage.backends.kubernetes.gpu_labels import GPU_RESOURCES
from moorage.backends.kubernetes.names import Manifest
from moorage.backends.kubernetes.settings import ClusterSettings
from moorage.model.cluster import Demand
from moorage.model.hardware import MIB

_ARCHES = {"x86": "amd64", "arm": "arm64"}


def resources_for(demand: Demand, *, with_gpus: bool = True) -> Manifest:
    least = demand.least
    ranges: dict[str, tuple[int, int | None, Callable[[int], str]]] = {
        "cpu": (least.cpu_millis, demand.most_cpu_millis, "{}m".format),
        "memory": (least.memory_bytes, demand.most_memory_bytes, _size),
        "ephemeral-storage": (least.disk_bytes, demand.most_disk_bytes, _size),
    }
    if least.gpus and with_gpus:
        ranges[_gpu_resource(demand)] = (least.gpus, least.gpus, str)
    # A limit that stands alone is taken for the request too, so there a zero must be spelled out.
    requests = {name: spell(low) for name, (low, high, spell) in ranges.items() if low or high}
    limits = {name: spell(high) for name, (_, high, spell) in ranges.items() if high}
    return {"requests": requests, "limits": limits}


def _size(size_bytes: int) -> str:
    return str(size_bytes) if size_bytes % MIB else f"{size_bytes // MIB}Mi"


def placement_for(demand: Demand, settings: ClusterSettings) -> Manifest:
    """Fields of the pod's `spec`."""
    tolerations = [
        {"key": each.key, "operator": "Exists"}
        if each.value is None
        else {"key": each.key, "operator": "Equal", "value": each.value}
        for each in settings.tolerations
    ]
    # GPU nodes are offered to jobs without GPUs too, so those tolerate any vendor's taint.
    vendors = [_gpu_resource(demand)] if demand.least.gpus else GPU_RESOURCES.values()
    spec: Manifest = {
        "tolerations": [{"key": key, "operator": "Exists"} for key in vendors] + tolerations
    }
    if affinity := _node_affinity(demand) | _gang_repulsion(demand):
        spec["affinity"] = affinity
    if demand.least.gpus and settings.runtime_class:
        spec["runtimeClassName"] = settings.runtime_class
    return spec


def _gpu_resource(demand: Demand) -> str:
    return f"{demand.gpu_vendor}.com/gpu"


def _node_affinity(demand: Demand) -> Manifest:
    values: dict[str, set[str]] = defaultdict(set)
    for key, value in demand.gpu_selectors:
        values[key].add(value)
    shared = [_one_of("kubernetes.io/arch", {_ARCHES[demand.arch]})] if demand.arch else []
    shared += [{"key": k, "operator": "NotIn", "values": [v]} for k, v in demand.gpu_exclusions]
    terms = [[_one_of(key, values[key]), *shared] for key in sorted(values)] or [shared]
    avoided = [
        {"key": "metadata.name", "operator": "NotIn", "values": [name]}
        for name in demand.avoided_nodes
    ]
    if not (terms[0] or avoided):
        return {}
    fields = {"matchFields": avoided} if avoided else {}
    selector = {"nodeSelectorTerms": [{"matchExpressions": term, **fields} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}


def _one_of(key: str, values: set[str]) -> Manifest:
    return {"key": key, "operator": "In", "values": sorted(values)}


def _gang_repulsion(demand: Demand) -> Manifest:
    if demand.gang_id is None:
        return {}
    term = {
        "labelSelector": {"matchLabels": {names.GANG: demand.gang_id}},
        "topologyKey": "kubernetes.io/hostname",
    }
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
