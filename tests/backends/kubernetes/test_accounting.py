import pytest

from moorage.backends.kubernetes.accounting import Requests, charged_node, pod_requests


def asking(cpu=None, name="main", **others):
    requests = {key.replace("_", "-"): value for key, value in others.items()}
    return {"name": name, "resources": {"requests": requests | ({"cpu": cpu} if cpu else {})}}


def sidecar(cpu):
    return asking(cpu, "sidecar") | {"restartPolicy": "Always"}


def pod(*containers, init=(), status=None, **spec):
    return {
        "spec": {"containers": containers, "initContainers": init, **spec},
        "status": status or {},
    }


def resizing(actual, allocated, reason="Deferred"):
    return {
        "containerStatuses": [asking(actual) | {"allocatedResources": {"cpu": allocated}}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }


REQUESTS = {
    "nothing asked": (pod({"name": "main"}), Requests()),
    "every resource": (
        pod(asking("1", memory="1Ki", ephemeral_storage="1k", **{"nvidia.com/gpu": "2"})),
        Requests(1000, 1024, 1000, nvidia_gpus=2),
    ),
    "AMD's cards": (pod(asking(**{"amd.com/gpu": "8"})), Requests(amd_gpus=8)),
    "a MIG slice is no card": (pod(asking(**{"nvidia.com/mig-1g.10gb": "1"})), Requests()),
    "containers add up": (pod(asking("1"), asking("250m")), Requests(1250)),
    "only the total is rounded": (
        pod(asking(memory="500m"), asking(memory="500m")),
        Requests(memory_bytes=1),
    ),
    "a sidecar adds": (pod(asking("2"), init=[sidecar("1500m")]), Requests(3500)),
    "init containers take turns": (
        pod(asking("1"), init=[asking("3"), asking("2")]),
        Requests(3000),
    ),
    "each resource has its own peak": (
        pod(asking("1", memory="9"), init=[asking("3", memory="1")]),
        Requests(3000, 9),
    ),
    "a sidecar runs beside later init containers": (
        pod(asking("1"), init=[sidecar("1"), asking("3")]),
        Requests(4000),
    ),
    "but not beside earlier ones": (
        pod(asking("1"), init=[asking("3"), sidecar("1")]),
        Requests(3000),
    ),
    "overhead adds": (pod(asking("1"), overhead={"cpu": "250m"}), Requests(1250)),
    "the pod's own request replaces that resource alone": (
        pod(asking("1", memory="9"), resources={"requests": {"cpu": "4"}}, overhead={"cpu": "1"}),
        Requests(5000, 9),
    ),
    "growing": (pod(asking("4"), status=resizing("1", "1")), Requests(4000)),
    "shrinking": (pod(asking("1"), status=resizing("4", "1")), Requests(4000)),
    "allocated and not yet applied": (pod(asking("1"), status=resizing("2", "3")), Requests(3000)),
    "a resize that can't be": (
        pod(asking("64"), status=resizing("2", "2", "Infeasible")),
        Requests(2000),
    ),
}
NODES = {
    "running": (pod(nodeName="a", status={"phase": "Running"}), "a"),
    "bound and pending": (pod(nodeName="a", status={"phase": "Pending"}), "a"),
    "succeeded": (pod(nodeName="a", status={"phase": "Succeeded"}), None),
    "failed": (pod(nodeName="a", status={"phase": "Failed"}), None),
    "unscheduled": (pod(), None),
    "nominated": (pod(status={"nominatedNodeName": "a"}), "a"),
    "nominated, below our priority": (pod(priority=-1, status={"nominatedNodeName": "a"}), None),
}


@pytest.mark.parametrize(("item", "expected"), REQUESTS.values(), ids=list(REQUESTS))
def test_requests(item, expected):
    assert pod_requests(item) == expected


@pytest.mark.parametrize(("item", "expected"), NODES.values(), ids=list(NODES))
def test_charged_node(item, expected):
    assert charged_node(item) == expected
