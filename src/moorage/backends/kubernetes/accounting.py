"""What a pod takes from its node, by the scheduler's own arithmetic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage.backends.kubernetes.quantities import millis, round_up
from moorage.model.cluster import MOST_GPUS

_RESOURCES = ("cpu", "memory", "ephemeral-storage", "nvidia.com/gpu", "amd.com/gpu")
_POD_LEVEL_RESOURCES = ("cpu", "memory")

_Json = Mapping[str, Any]
_Millis = list[int]
"""One for each of `_RESOURCES`. The scheduler rounds only the pod's total."""


class Requests(NamedTuple):
    cpu_millis: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    nvidia_gpus: int = 0
    amd_gpus: int = 0


def charged_node(pod: _Json) -> str | None:
    """The node on which the pod stands in the way of one of ours."""
    spec, status = pod["spec"], pod.get("status", {})
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    # Room that preemption is making for a pod is closed to all of the same or a lower priority.
    nominated = status.get("nominatedNodeName") if spec.get("priority", 0) >= 0 else None
    return spec.get("nodeName") or nominated or None


def pod_requests(pod: _Json) -> Requests:
    spec, status = pod["spec"], pod.get("status", {})
    statuses = {
        each["name"]: each
        for key in ("containerStatuses", "initContainerStatuses")
        for each in status.get(key, ())
    }
    is_infeasible = status.get("resize") == "Infeasible" or any(
        each["type"] == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions", ())
    )

    def while_running(container: _Json) -> _Millis:
        """During a resize, the larger of before and after."""
        actual = statuses.get(container["name"], {})
        if "resources" not in actual:
            return _read(_requests(container))
        given = _most(_read(_requests(actual)), _read(actual.get("allocatedResources", {})))
        return given if is_infeasible else _most(given, _read(_requests(container)))

    total = starting = [0] * len(_RESOURCES)
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            total = _sum(total, while_running(container))
        else:
            starting = _most(starting, _sum(total, _read(_requests(container))))
    for container in spec["containers"]:
        total = _sum(total, while_running(container))
    total = _most(total, starting)
    for name, quantity in _requests(spec).items():
        if name in _POD_LEVEL_RESOURCES:
            total[_RESOURCES.index(name)] = millis(quantity)
    cpu_millis, *others = _sum(total, _read(spec.get("overhead", {})))
    memory_bytes, disk_bytes, *gpus = map(round_up, others)
    return Requests(cpu_millis, memory_bytes, disk_bytes, *(min(n, MOST_GPUS) for n in gpus))


def _requests(owner: _Json) -> Mapping[str, str]:
    return (owner.get("resources") or {}).get("requests") or {}


def _read(quantities: Mapping[str, str]) -> _Millis:
    return [millis(quantities[name]) if name in quantities else 0 for name in _RESOURCES]


def _sum(left: _Millis, right: _Millis) -> _Millis:
    return list(map(int.__add__, left, right))


def _most(left: _Millis, right: _Millis) -> _Millis:
    return list(map(max, left, right))
