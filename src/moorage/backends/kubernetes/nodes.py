"""A Node object or a declared pool in our terms, before its load is counted."""

from collections.abc import Mapping, Sequence
from typing import Any

from moorage.backends.kubernetes.gpu_labels import GPU_RESOURCES, labelled_vendor, read_gpu
from moorage.backends.kubernetes.quantities import millis, units
from moorage.backends.kubernetes.settings import Pool, Toleration
from moorage.model.cluster import MOST_GPUS, NOT_READY, Amounts, Node, NodeShape
from moorage.spec.resources import Arch

_ARCHES: dict[str, Arch] = {"amd64": "x86", "arm64": "arm"}
_ARCH_LABEL = "kubernetes.io/arch"


def read_node(item: Mapping[str, Any], tolerations: Sequence[Toleration]) -> Node:
    labels = item["metadata"].get("labels", {})
    allocatable = item.get("status", {}).get("allocatable", {})
    gpu, gpus = None, 0
    # A count label also counts cards that are broken, or cut up and sold under other names.
    for vendor, resource in GPU_RESOURCES.items():
        if gpus := units(allocatable.get(resource, "0")):
            gpu = read_gpu(labels, vendor)
            break
    capacity = Amounts(
        cpu_millis=millis(allocatable.get("cpu", "0")),
        memory_bytes=units(allocatable.get("memory", "0")),
        disk_bytes=units(allocatable.get("ephemeral-storage", "0")),
        gpus=min(gpus, MOST_GPUS),
        jobs=units(allocatable.get("pods", "0")),
    )
    shape = NodeShape(_arch(labels), capacity, gpu)
    return Node(item["metadata"]["name"], shape, obstacle=_obstacle(item, labels, tolerations))


def read_pool(pool: Pool) -> Node:
    gpu = read_gpu(pool.labels, labelled_vendor(pool.labels)) if pool.capacity.gpus else None
    shape = NodeShape(_arch(pool.labels), pool.capacity, gpu)
    return Node(pool.name, shape, pool_size=pool.max_nodes)


def _arch(labels: Mapping[str, str]) -> Arch:
    return _ARCHES.get(labels.get(_ARCH_LABEL, ""), "x86")


def _obstacle(
    item: Mapping[str, Any], labels: Mapping[str, str], tolerations: Sequence[Toleration]
) -> str | None:
    spec, conditions = item.get("spec", {}), item.get("status", {}).get("conditions", ())
    if not any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
        return NOT_READY
    if spec.get("unschedulable"):
        return "is cordoned"
    if (system := labels.get("kubernetes.io/os", "linux")) != "linux":
        return f"runs {system}"
    if (arch := labels.get(_ARCH_LABEL, "amd64")) not in _ARCHES:
        return f"has {arch} processors"
    for taint in spec.get("taints", ()):
        key, value, effect = taint["key"], taint.get("value", ""), taint["effect"]
        is_tolerated = key in GPU_RESOURCES.values() or any(
            each.key == key and each.value in (None, value) for each in tolerations
        )
        if effect in ("NoSchedule", "NoExecute") and not is_tolerated:
            return f"has the taint {key}{f'={value}' if value else ''}:{effect}"
    return None
