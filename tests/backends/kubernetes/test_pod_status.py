from datetime import UTC, datetime

import pytest

from moorage.backends.executor import Bound, Ended, Ending, Pulling, Ready, Started, Waiting
from moorage.backends.kubernetes.status import (
    deadline_seconds,
    ending_of,
    is_out_of_touch,
    progress_of,
)

BEGAN, FINISHED, NOW = (datetime(2026, 1, 1, 0, minute, tzinfo=UTC) for minute in (1, 2, 3))
RUNNING = {"running": {"startedAt": "2026-01-01T00:01:00Z"}}
GATED = {"moorage/gated": "true"}
STOPPED = {"moorage/kill-at": "inf"}


def exited(code, reason="Error", **more):
    times = {"startedAt": "2026-01-01T00:01:00Z", "finishedAt": "2026-01-01T00:02:00Z"}
    return {"terminated": {"exitCode": code, "reason": reason, **times, **more}}


def waiting(reason, message=None):
    return {"waiting": {"reason": reason, "message": message}}


def condition(kind, status="True", **more):
    return {"type": kind, "status": status, **more}


def pod(job=None, helper=None, *, node="a", marks=(), metadata=(), **status):
    spec = {"nodeName": node, "containers": [{"name": "job", "image": "app", "workingDir": "/w"}]}
    if job:
        status["containerStatuses"] = [{"name": "job", "state": job}]
    if helper:
        spec["initContainers"] = [{"name": "helper"}]
        status["initContainerStatuses"] = [{"name": "helper", "state": helper}]
    metadata = {"name": "p", "annotations": dict(marks), **dict(metadata)}
    return {"metadata": metadata, "spec": spec, "status": {"podIP": "10.0.0.1", **status}}


HELD = waiting("PodInitializing")
PROGRESS = {
    "new": (pod(node=None), []),
    "unschedulable": (
        pod(node=None, conditions=[condition("PodScheduled", "False", message="0/2 nodes")]),
        [Waiting("0/2 nodes")],
    ),
    "bound": (pod(), [Bound("a")]),
    "being created": (pod(waiting("ContainerCreating")), [Bound("a"), Pulling()]),
    "held up": (
        pod(waiting("CreateContainerConfigError", "no secret")),
        [Bound("a"), Pulling(), Waiting("no secret")],
    ),
    "awaiting files": (
        pod(HELD, RUNNING, marks=GATED | {"moorage/awaits-files": "true"}),
        [Bound("a")],
    ),
    "at the gate": (pod(HELD, RUNNING, marks=GATED), [Bound("a"), Ready("10.0.0.1")]),
    "released": (pod(HELD, exited(0), marks=GATED), [Bound("a"), Ready("10.0.0.1"), Pulling()]),
    "running": (pod(RUNNING, exited(0)), [Bound("a"), Started(BEGAN, "/w")]),
    "unable to start": (pod(exited(128, "StartError")), [Bound("a")]),
}


@pytest.mark.parametrize(("seen", "expected"), PROGRESS.values(), ids=list(PROGRESS))
def test_progress_of_a_pod_that_is(seen, expected):
    assert progress_of(seen) == expected


def unstarted(ending, message):
    return Ended(NOW, ending, None, message)


PREEMPTED = [condition("DisruptionTarget", reason="PreemptionByScheduler", message="for x")]
DELETED = {"deletionTimestamp": "2026-01-01T00:02:00Z", "deletionGracePeriodSeconds": 30}
ENDINGS = {
    "runs": (pod(RUNNING, phase="Running"), None),
    "still holds its GPUs": (pod(exited(0), phase="Running"), None),
    "uses its grace": (pod(RUNNING, conditions=PREEMPTED, metadata=DELETED), None),
    "waits for a secret": (pod(waiting("CreateContainerConfigError", "no secret")), None),
    "succeeds": (pod(exited(0), phase="Succeeded"), Ended(FINISHED, Ending.EXITED, 0)),
    "is deleted after its end": (
        pod(exited(7), phase="Failed", metadata=DELETED | {"deletionGracePeriodSeconds": 0}),
        Ended(FINISHED, Ending.EXITED, 7),
    ),
    "runs out of memory": (
        pod(exited(137, "OOMKilled"), phase="Failed"),
        Ended(FINISHED, Ending.OUT_OF_MEMORY, 137),
    ),
    "runs out of time": (
        pod(exited(143), phase="Failed", reason="DeadlineExceeded"),
        Ended(FINISHED, Ending.TIMED_OUT, 143),
    ),
    "is stopped": (
        pod(exited(3), phase="Failed", reason="DeadlineExceeded", marks=STOPPED),
        Ended(FINISHED, Ending.STOPPED, 3),
    ),
    "is preempted and exits 0": (
        pod(exited(0), phase="Succeeded", conditions=PREEMPTED),
        Ended(
            FINISHED,
            Ending.INTERRUPTED,
            0,
            "Kubernetes ended the pod: PreemptionByScheduler: for x",
        ),
    ),
    "is evicted by its kubelet": (
        pod(exited(137, "ContainerStatusUnknown"), phase="Failed", reason="Evicted", message="low"),
        unstarted(Ending.INTERRUPTED, "Kubernetes ended the pod: Evicted: low"),
    ),
    "is deleted": (
        pod(exited(143), phase="Failed", metadata=DELETED),
        Ended(FINISHED, Ending.INTERRUPTED, 143, "Someone deleted the pod p."),
    ),
    "is refused by its kubelet": (
        pod(phase="Failed", reason="UnexpectedAdmissionError", message="no device"),
        unstarted(Ending.REFUSED, "Node a refused the pod: UnexpectedAdmissionError: no device"),
    ),
    "was running when its node restarted": (
        pod(exited(255, "Unknown"), phase="Failed"),
        unstarted(Ending.INTERRUPTED, "Node a lost the container. It may have restarted."),
    ),
    "was at the gate when its node restarted": (
        pod(HELD, exited(255, "Unknown"), phase="Failed"),
        unstarted(Ending.REFUSED, "Node a lost the container. It may have restarted."),
    ),
    "has no such image": (
        pod(waiting("ErrImagePull", "not found")),
        unstarted(Ending.PULL_FAILED, "Could not pull app: ErrImagePull: not found"),
    ),
    "has no helper image": (
        pod(HELD, waiting("ErrImagePull", "gone")),
        unstarted(Ending.REFUSED, "Could not pull helper_image: ErrImagePull: gone"),
    ),
    "has no such program": (
        pod(exited(128, "StartError", message="no x"), phase="Failed"),
        unstarted(Ending.SETUP_FAILED, "The container could not start: StartError: no x"),
    ),
}


@pytest.mark.parametrize(("seen", "expected"), ENDINGS.values(), ids=list(ENDINGS))
def test_ending_of_a_pod_that(seen, expected):
    assert ending_of(seen, NOW) == expected


UNREADY = condition("Ready", "False")
TAINTED = condition("DisruptionTarget", reason="DeletionByTaintManager")
TOUCH = {
    "healthy": ([condition("Ready"), condition("ContainersReady")], False),
    "stopping": ([UNREADY, condition("ContainersReady", "False")], False),
    "driven off a live node": ([condition("Ready"), TAINTED], False),
    "on a node that went silent": ([UNREADY, condition("ContainersReady")], True),
    "driven off a dead node": ([UNREADY, TAINTED], True),
}


@pytest.mark.parametrize(("conditions", "expected"), TOUCH.values(), ids=list(TOUCH))
def test_out_of_touch(conditions, expected):
    assert is_out_of_touch(pod(RUNNING, conditions=conditions)) is expected


def test_a_slow_pull_does_not_count_against_max_duration():
    marks = {"moorage/max-duration-seconds": "100"}
    states = (waiting("ContainerCreating"), RUNNING)
    pods = [pod(state, marks=marks, startTime="2026-01-01T00:00:00Z") for state in states]
    assert [*map(deadline_seconds, pods)] == [None, 161]
