"""What a pod's status says of its attempt."""

from datetime import datetime

from moorage.backends.executor import Bound, Ended, Ending, Fact, Pulling, Ready, Started, Waiting
from moorage.backends.kubernetes import names
from moorage.backends.kubernetes.names import Manifest, annotation

_PULL_ERRORS = frozenset(
    (
        *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
        *("ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"),
    )
)
_NEVER_RAN = frozenset(("StartError", "ContainerCannotRun", "ContainerStatusUnknown"))
# A runtime that finds a container dead, as after a reboot, makes up the exit status 255.
_FOUND_DEAD = "Unknown"
_EVICTIONS = frozenset(("Evicted", "Preempting", "Terminated", "NodeShutdown", "NodeLost"))


def progress_of(pod: Manifest) -> list[Fact]:
    """The facts that hold now, in order, but for output and the ending."""
    facts: list[Fact] = []
    if node := pod["spec"].get("nodeName"):
        facts.append(Bound(node))
    helper_state = _state(pod, names.HELPER)
    has_passed = helper_state.get("terminated", {}).get("exitCode") == 0
    address = pod.get("status", {}).get("podIP")
    is_prepared = is_at_the_gate(pod) and not annotation(pod, names.AWAITS_FILES)
    if annotation(pod, names.GATED) and address and (is_prepared or has_passed):
        facts.append(Ready(address))
    if at := started_at(pod):
        return [*facts, Started(at, _job_spec(pod).get("workingDir", ""))]
    # Whoever hears of a pull stops repeating `start`, so the helper must be done by then.
    if "waiting" in _state(pod, names.JOB) and (has_passed or not _has_helper(pod)):
        facts.append(Pulling())
    if message := hold_up(pod):
        facts.append(Waiting(message))
    return facts


def hold_up(pod: Manifest) -> str | None:
    scheduled = _condition(pod, "PodScheduled")
    if not pod["spec"].get("nodeName"):
        return scheduled.get("message") or scheduled.get("reason")
    messages = (_waiting(pod, name).get("message") for name in (names.HELPER, names.JOB))
    return next(filter(None, messages), None)


def ending_of(pod: Manifest, now: datetime, *, is_gone: bool = False) -> Ended | None:
    """`is_gone` means that this was the last that will be heard of the pod."""
    status = pod.get("status", {})
    job = _state(pod, names.JOB).get("terminated", {})
    # Until its phase says so, the pod holds its GPUs and may lack its reason. One that was given a
    # sidecar never gets there.
    has_sidecar = len(pod["spec"]["containers"]) > 1
    if not (is_gone or status.get("phase") in ("Succeeded", "Failed") or (job and has_sidecar)):
        return None if is_leaving(pod) else _failure_to_start(pod, now)

    has_exited = bool(job) and job.get("reason") not in (*_NEVER_RAN, _FOUND_DEAD)
    exit_status = job["exitCode"] if has_exited else None
    at = _time(job.get("finishedAt")) if has_exited else None
    ending, message = _cause(pod, job, has_exited, is_gone)
    return Ended(at or now, ending, exit_status, message)


def _cause(
    pod: Manifest, job: Manifest, has_exited: bool, is_gone: bool
) -> tuple[Ending, str | None]:
    status = pod.get("status", {})
    reason, node = status.get("reason"), pod["spec"].get("nodeName")
    disruption = _condition(pod, "DisruptionTarget")
    if annotation(pod, names.KILL_AT):
        return Ending.STOPPED, None
    if reason == "DeadlineExceeded":
        return Ending.TIMED_OUT, None
    if disruption.get("status") == "True":
        return Ending.INTERRUPTED, f"Kubernetes ended the pod: {_words(disruption)}"
    if reason in _EVICTIONS:
        return Ending.INTERRUPTED, f"Kubernetes ended the pod: {_words(status)}"
    if _was_deleted_in_action(pod, job) or (is_gone and not job):
        return Ending.INTERRUPTED, f"Someone deleted the pod {pod['metadata']['name']}."
    if job.get("reason") == "OOMKilled" and job["exitCode"]:
        return Ending.OUT_OF_MEMORY, None
    if has_exited:
        return Ending.EXITED, None
    if job.get("reason") in ("StartError", "ContainerCannotRun"):
        return Ending.SETUP_FAILED, f"The container could not start: {_words(job)}"
    helper = _state(pod, names.HELPER).get("terminated", {})
    if _FOUND_DEAD in (job.get("reason"), helper.get("reason")):
        ending = Ending.INTERRUPTED if started_at(pod) else Ending.REFUSED
        return ending, f"Node {node} lost the container. It may have restarted."
    if reason:
        return Ending.REFUSED, f"Node {node} refused the pod: {_words(status)}"
    if helper.get("exitCode"):
        return Ending.REFUSED, f"The container of helper_image failed: {_words(helper)}"
    return Ending.INTERRUPTED, f"Node {node} lost the container: {_words(job)}"


def _was_deleted_in_action(pod: Manifest, job: Manifest) -> bool:
    """A pod that had ended is deleted with no grace."""
    metadata = pod["metadata"]
    return bool(metadata.get("deletionGracePeriodSeconds")) or (
        "deletionTimestamp" in metadata and not job
    )


def _failure_to_start(pod: Manifest, now: datetime) -> Ended | None:
    """The kubelet would try these again for ever."""
    helper, job = _waiting(pod, names.HELPER), _waiting(pod, names.JOB)
    if helper.get("reason") in _PULL_ERRORS:
        return Ended(now, Ending.REFUSED, None, f"Could not pull helper_image: {_words(helper)}")
    if job.get("reason") in _PULL_ERRORS:
        message = f"Could not pull {_job_spec(pod)['image']}: {_words(job)}"
        return Ended(now, Ending.PULL_FAILED, None, message)
    if job.get("reason") == "CreateContainerConfigError" and "runAsNonRoot" in _words(job):
        message = (
            "user: this namespace admits only jobs that are sure not to run as root."
            ' Set user to ids, such as "1000:1000".'
        )
        return Ended(now, Ending.SETUP_FAILED, None, message)
    if job.get("reason") == "CreateContainerConfigError" and "subPath" in _words(job):
        return Ended(now, Ending.SETUP_FAILED, None, f"files, repos: {_words(job)}")
    for waiting in (helper, job):
        if waiting.get("reason") in ("CreateContainerError", "RunContainerError"):
            if "deadline exceeded" in _words(waiting) or "is reserved" in _words(waiting):
                continue  # A runtime that is merely slow.
            message = f"The container could not be created: {_words(waiting)}"
            return Ended(now, Ending.SETUP_FAILED, None, message)
    return None


def started_at(pod: Manifest) -> datetime | None:
    state = _state(pod, names.JOB)
    details = state.get("running") or state.get("terminated") or {}
    return None if details.get("reason") in _NEVER_RAN else _time(details.get("startedAt"))


def is_at_the_gate(pod: Manifest) -> bool:
    return "running" in _state(pod, names.HELPER)


def is_helper_done(pod: Manifest) -> bool:
    return "terminated" in _state(pod, names.HELPER)


def is_running(pod: Manifest) -> bool:
    return "running" in _state(pod, names.JOB)


def is_leaving(pod: Manifest) -> bool:
    return "deletionTimestamp" in pod["metadata"] or bool(annotation(pod, names.KILL_AT))


def is_out_of_touch(pod: Manifest) -> bool:
    """Whether no kubelet seems to be looking after it."""
    if _condition(pod, "Ready").get("status") == "True":
        return False
    # The node controller withdraws only the one condition, where a kubelet would withdraw both.
    return (
        _condition(pod, "ContainersReady").get("status") == "True"
        or _condition(pod, "DisruptionTarget").get("reason") == "DeletionByTaintManager"
    )


def is_another_user_than_helper(pod: Manifest) -> bool:
    """So it is where the job runs as its image's user, and that may not be root."""
    context = _job_spec(pod).get("securityContext", {})
    return bool(context.get("runAsNonRoot")) and "runAsUser" not in context


def deadline_seconds(pod: Manifest) -> int | None:
    """The `activeDeadlineSeconds` that gives the command its `max_duration`, once it runs."""
    limit, started = annotation(pod, names.MAX_DURATION_SECONDS), started_at(pod)
    admitted = _time(pod.get("status", {}).get("startTime"))
    if not (limit and started and admitted):
        return None
    # Both times are rounded down, and the job must not get less than it asked for.
    return max(0, int((started - admitted).total_seconds())) + int(limit) + 1


def is_duration_limited(pod: Manifest) -> bool:
    """Whether the kubelet will end the command in time with no more help from us."""
    needed = deadline_seconds(pod)
    return is_leaving(pod) or not needed or pod["spec"]["activeDeadlineSeconds"] <= needed


def _job_spec(pod: Manifest) -> Manifest:
    return _named(pod["spec"]["containers"], "name", names.JOB)


def _has_helper(pod: Manifest) -> bool:
    return bool(_named(pod["spec"].get("initContainers", []), "name", names.HELPER))


def _state(pod: Manifest, container: str) -> Manifest:
    key = "containerStatuses" if container == names.JOB else "initContainerStatuses"
    return _named(pod.get("status", {}).get(key, []), "name", container).get("state") or {}


def _waiting(pod: Manifest, container: str) -> Manifest:
    return _state(pod, container).get("waiting") or {}


def _condition(pod: Manifest, kind: str) -> Manifest:
    return _named(pod.get("status", {}).get("conditions", []), "type", kind)


def _named(items: list[Manifest], key: str, value: str) -> Manifest:
    return next((item for item in items if item.get(key) == value), {})


def _words(part: Manifest) -> str:
    return ": ".join(filter(None, (part.get("reason"), part.get("message")))) or "no reason given"


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
