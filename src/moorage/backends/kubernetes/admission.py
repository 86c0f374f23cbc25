"""Gets an attempt's secrets and pod past the API server, or says why not."""

from base64 import b64decode

from moorage.backends.executor import Ending, Launch
from moorage.backends.kubernetes import names
from moorage.backends.kubernetes.api import ApiError, MissingRight
from moorage.backends.kubernetes.layout import Unfit
from moorage.backends.kubernetes.manifests import pod_for
from moorage.backends.kubernetes.names import Manifest
from moorage.backends.kubernetes.namespace import Namespace
from moorage.backends.kubernetes.secrets import HOSTFILE_KEY, secret, secrets_for, values_of
from moorage.backends.kubernetes.settings import ClusterSettings

REFUSALS = (Unfit, ApiError, MissingRight)


async def create_pod(namespace: Namespace, launch: Launch, settings: ClusterSettings) -> Manifest:
    """Raises one of `REFUSALS`."""
    assert launch.container is not None
    installation_id = namespace.installation_id
    manifest = pod_for(launch, settings, installation_id)
    # They go first, because a kubelet that misses one waits long before it looks again.
    for each in secrets_for(launch, installation_id):
        await namespace.create("secrets", each)
    try:
        pod = await namespace.create("pods", manifest)
    except ApiError as error:
        if not _is_about_pod_security(error) or launch.container.privileged:
            raise
        manifest = pod_for(launch, settings, installation_id, restricted=True)
        pod = await namespace.create("pods", manifest)
    name = manifest["metadata"]["name"]
    if pod := pod or await namespace.get("pods", name):
        return pod
    raise ApiError(409, "AlreadyExists", f"a pod named {name} exists, and is not ours")


async def create_final_values(namespace: Namespace, attempt_id: str, final: Launch | None) -> bytes:
    """Returns the host file. The first release counts. Raises one of `REFUSALS`."""
    name = names.values_name(attempt_id)
    data = values_of(final) if final else await _data(namespace, names.draft_name(attempt_id))
    manifest = secret(name, attempt_id, namespace.installation_id, data)
    if await namespace.create("secrets", manifest) is None:
        data = await _data(namespace, name)
    return b64decode(data.get(HOSTFILE_KEY) or "")


def ending_for(refusal: Unfit | ApiError | MissingRight) -> tuple[Ending, str]:
    if isinstance(refusal, Unfit):
        return Ending.SETUP_FAILED, str(refusal)
    if isinstance(refusal, MissingRight):
        return Ending.REFUSED, str(refusal)
    words = refusal.message.partition(" is forbidden: ")[2] or refusal.message
    if refusal.status == 403 and words.startswith("exceeded quota"):
        return Ending.NO_ROOM, words
    if refusal.status in (400, 413, 422) or _is_about_pod_security(refusal):
        return Ending.SETUP_FAILED, f"Kubernetes does not accept the job: {words}"
    return Ending.REFUSED, f"Kubernetes refused the job: {words}"


async def _data(namespace: Namespace, name: str) -> dict[str, str]:
    found = await namespace.get("secrets", name)
    if found is None:
        raise ApiError(404, "NotFound", f"someone deleted the secret {name}")
    return dict(found.get("data", {}))


def _is_about_pod_security(error: ApiError) -> bool:
    return error.status == 403 and "violates PodSecurity" in error.message
