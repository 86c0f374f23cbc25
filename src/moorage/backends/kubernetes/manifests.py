"""From a launch to its pod."""

import json

from moorage.backends.executor import Container, Launch
from moorage.backends.kubernetes import names, scripts
from moorage.backends.kubernetes.demands import placement_for, resources_for
from moorage.backends.kubernetes.layout import Account, Layout, lay_out
from moorage.backends.kubernetes.names import Manifest
from moorage.backends.kubernetes.secrets import HOSTFILE_KEY, Carried, carried_by
from moorage.backends.kubernetes.settings import ClusterSettings

RUN_FOLDER = "/.moorage/run"
HOSTFILE = f"{RUN_FOLDER}/hostfile"

_NOBODY = 65534
_ENDLESS_GRACE_SECONDS = 7 * 24 * 3600
# A pod's deadline counts from before its pull and can only be lowered, so it starts generous.
_PREPARATION_SECONDS = 2 * 3600
_LONGEST_DEADLINE_SECONDS = 2**31 - 1
_RESTRICTIONS = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def pod_for(
    launch: Launch, settings: ClusterSettings, installation_id: str, *, restricted: bool = False
) -> Manifest:
    """`restricted` gives up all that the Pod Security level of that name forbids."""
    assert launch.container is not None
    assert launch.demand is not None
    layout = lay_out(launch)
    volumes, mounts = _storage(launch, layout)
    grace_seconds = launch.stop_duration_seconds
    spec: Manifest = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": (
            _ENDLESS_GRACE_SECONDS if grace_seconds is None else grace_seconds
        ),
        "containers": [_job(launch, layout, restricted) | {"volumeMounts": mounts}],
        "volumes": volumes,
        **placement_for(launch.demand, settings),
    }
    if not scripts.has_shell(launch.command):
        # Otherwise it would be the first process, which ignores SIGTERM unless it has a handler.
        spec["shareProcessNamespace"] = True
    if _needs_helper(launch):
        spec["initContainers"] = [_helper(launch, layout, settings, restricted)]
    if launch.container.registry_login:
        spec["imagePullSecrets"] = [{"name": names.login_name(launch.attempt_id)}]
    if launch.max_duration_seconds is not None:
        seconds = launch.max_duration_seconds + _PREPARATION_SECONDS
        spec["activeDeadlineSeconds"] = min(seconds, _LONGEST_DEADLINE_SECONDS)
    metadata = _metadata(launch, installation_id)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def has_files(launch: Launch) -> bool:
    return bool(launch.checkout or launch.archives)


def _needs_helper(launch: Launch) -> bool:
    return launch.gated or has_files(launch)


def _metadata(launch: Launch, installation_id: str) -> Manifest:
    assert launch.demand is not None
    labels = {names.INSTALLATION: installation_id, names.ATTEMPT: launch.attempt_id}
    if launch.demand.gang_id is not None:
        labels[names.GANG] = launch.demand.gang_id
    annotations = {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
        names.PATIENCE_SECONDS: str(launch.demand.patience_seconds),
    }
    if launch.tags:  # A label could not hold every key and value that a tag can.
        annotations[names.TAGS] = json.dumps(dict(launch.tags))
    if launch.gated:
        annotations[names.GATED] = "true"
    if has_files(launch):
        annotations[names.AWAITS_FILES] = "true"
    if launch.max_duration_seconds is not None:
        annotations[names.MAX_DURATION_SECONDS] = str(launch.max_duration_seconds)
    return {"name": names.pod_name(launch.attempt_id), "labels": labels, "annotations": annotations}


def _job(launch: Launch, layout: Layout, restricted: bool) -> Manifest:
    assert launch.container is not None
    assert launch.demand is not None
    carried = carried_by(launch)
    job: Manifest = {
        "name": names.JOB,
        "image": launch.container.image,
        "env": _env(launch, layout, carried),
        "resources": resources_for(launch.demand),
        "securityContext": _security(layout.account, restricted),
    }
    if launch.container.privileged:
        job["securityContext"] |= {"privileged": True}
    if layout.working_dir:
        job["workingDir"] = layout.working_dir
    words = [f"$({name})" for name in carried.words] or [*map(_literal, launch.command)]
    if scripts.has_shell(launch.command):
        words[:0] = map(_literal, scripts.init(carried.assignments, spent=carried.words))
        job["lifecycle"] = {"preStop": {"exec": {"command": list(scripts.TERMINATE)}}}
    return job | {"command": words} if words else job


def _env(launch: Launch, layout: Layout, carried: Carried) -> list[Manifest]:
    assert launch.demand is not None
    ours = {
        "DSTACK_WORKING_DIR": layout.working_dir,
        "DSTACK_REPO_DIR": layout.repo_dir,
        "DSTACK_MPI_HOSTFILE": HOSTFILE if launch.peers else None,
        "HOME": layout.home,
        "PYTHONUNBUFFERED": "1",
    }
    plain = {name: value for name, value in ours.items() if value and name not in launch.env}
    if not launch.demand.least.gpus:
        plain["NVIDIA_VISIBLE_DEVICES"] = "void"
    source = names.values_name(launch.attempt_id)
    return [{"name": name, "value": _literal(value)} for name, value in plain.items()] + [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": source, "key": key}}}
        for name, key in carried.keys.items()
        if name not in plain
    ]


def _helper(
    launch: Launch, layout: Layout, settings: ClusterSettings, restricted: bool
) -> Manifest:
    assert launch.demand is not None
    account = layout.account or (Account(_NOBODY, _NOBODY) if restricted else None)
    return {
        "name": names.HELPER,
        "image": settings.helper_image,
        "command": [*map(_literal, scripts.GATE)],
        # They cost nothing more than the job's, and satisfy the same quotas and limit ranges.
        "resources": resources_for(launch.demand, with_gpus=False),
        "securityContext": _security(account, restricted),
        "volumeMounts": [{"name": "moorage", "mountPath": scripts.HELPER_FOLDER}],
    }


def _security(account: Account | None, restricted: bool) -> Manifest:
    context: Manifest = dict(_RESTRICTIONS) if restricted else {}
    if account:
        context["runAsUser"] = account.uid
    if account and account.gid is not None:
        context["runAsGroup"] = account.gid
    return context


def _storage(launch: Launch, layout: Layout) -> tuple[list[Manifest], list[Manifest]]:
    """The pod's volumes, and the job's mounts."""
    assert launch.container is not None
    volumes, mounts = _users_storage(launch.container)
    if _needs_helper(launch):
        volumes.append({"name": "moorage", "emptyDir": {}})
        places = {RUN_FOLDER: "run"} | {root: f"files{root}" for root in layout.roots}
        mounts += [
            {"name": "moorage", "mountPath": path, "subPath": part} for path, part in places.items()
        ]
    elif launch.peers:
        items = [{"key": HOSTFILE_KEY, "path": "hostfile"}]
        source = {"secretName": names.values_name(launch.attempt_id), "items": items}
        volumes.append({"name": "moorage", "secret": source})
        mounts.append({"name": "moorage", "mountPath": RUN_FOLDER})
    return volumes, mounts


def _users_storage(container: Container) -> tuple[list[Manifest], list[Manifest]]:
    volumes: list[Manifest] = []
    mounts: list[Manifest] = []
    if container.shm_bytes:
        memory = {"medium": "Memory", "sizeLimit": str(container.shm_bytes)}
        volumes.append({"name": "shm", "emptyDir": memory})
        mounts.append({"name": "shm", "mountPath": "/dev/shm"})
    for number, mount in enumerate(container.mounts):
        # With no type a file will do, and the runtime creates a folder that is missing.
        volumes.append({"name": f"host-{number}", "hostPath": {"path": mount.host_path}})
        mounts.append({"name": f"host-{number}", "mountPath": mount.path})
    # A pod that lists one claim as two volumes never starts.
    claims = list(dict.fromkeys(each.volume for each in container.volumes))
    for number, claim in enumerate(claims):
        volumes.append({"name": f"claim-{number}", "persistentVolumeClaim": {"claimName": claim}})
    for each in container.volumes:
        name = f"claim-{claims.index(each.volume)}"
        mounts.append({"name": name, "mountPath": each.path, "readOnly": each.read_only})
    return volumes, mounts


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)`, and halves `$$`."""
    return text.replace("$", "$$")
