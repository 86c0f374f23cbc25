"""Volumes as PersistentVolumeClaims. Binding is not awaited: many classes bind on first use."""

import re

from moorage.backends.cluster import VolumeOrder, VolumeRefused
from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import Api, ApiError, Json
from moorage.backends.kubernetes.names import INSTALLATION
from moorage.backends.kubernetes.quantities import units

_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_MOST_TRIES = 5


async def provide_volume(api: Api, installation_id: str, order: VolumeOrder) -> int:
    title = f'The claim "{order.name}" in namespace "{api.namespace}"'
    if not _NAME.fullmatch(order.name):
        raise VolumeRefused(
            f'"{order.name}" can\'t name a claim: use lowercase letters, digits, "-" and ".".'
        )
    claim = await _find(api, order.name)
    if order.size_bytes is not None:
        claim = claim or await _create(api, installation_id, order)
        if not _is_ours(claim, installation_id):
            raise VolumeRefused(
                f"{title} exists, and this server did not create it."
                " Adopt it with `claim_name`, or choose another name."
            )
    if claim is None:
        raise VolumeRefused(f"{title} does not exist.")
    if "deletionTimestamp" in claim["metadata"]:
        raise VolumeRefused(f"{title} is being deleted.")
    bound = claim.get("status", {}).get("capacity")
    return units((bound or claim["spec"]["resources"]["requests"])["storage"])


async def delete_volume(api: Api, installation_id: str, name: str) -> None:
    claim = await _find(api, name) if _NAME.fullmatch(name) else None
    if claim is None or not _is_ours(claim, installation_id):
        return
    # Someone else's claim may have taken the name since we looked.
    options = {"preconditions": {"uid": claim["metadata"]["uid"]}}
    try:
        await api.call("DELETE", f"{_claims(api)}/{name}", options)
    except ApiError as error:
        if error.status not in (404, 409):
            raise Unreachable(f'The cluster did not delete the claim "{name}": {error}') from error


async def _create(api: Api, installation_id: str, order: VolumeOrder) -> Json:
    spec: Json = {
        "accessModes": order.access_modes,
        "resources": {"requests": {"storage": str(order.size_bytes)}},
    }
    if order.storage_class is not None:
        spec["storageClassName"] = order.storage_class
    metadata = {"name": order.name, "labels": {INSTALLATION: installation_id}}
    for _ in range(_MOST_TRIES):
        try:
            return await api.call("POST", _claims(api), {"metadata": metadata, "spec": spec})
        except ApiError as error:
            if error.status >= 500:
                raise Unreachable(f"The cluster failed to create a claim: {error}") from error
            if error.status != 409:
                raise VolumeRefused(f"The cluster refused the claim: {error}") from error
        # Either it exists now, or we lost a race to update a quota.
        if claim := await _find(api, order.name):
            return claim
    raise Unreachable("The cluster is too busy to create a claim.")


async def _find(api: Api, name: str) -> Json | None:
    try:
        return await api.call("GET", f"{_claims(api)}/{name}")
    except ApiError as error:
        if error.status == 404:
            return None
        raise Unreachable(f'The cluster did not show the claim "{name}": {error}') from error


def _is_ours(claim: Json, installation_id: str) -> bool:
    return bool(claim["metadata"].get("labels", {}).get(INSTALLATION) == installation_id)


def _claims(api: Api) -> str:
    return f"/api/v1/namespaces/{api.namespace}/persistentvolumeclaims"
