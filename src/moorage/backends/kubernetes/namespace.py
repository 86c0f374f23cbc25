"""The requests that an executor makes. Each can be repeated, and is while the cluster is away."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes import names, remote
from moorage.backends.kubernetes.api import Api, ApiError, MissingRight, Params, Socket
from moorage.backends.kubernetes.names import Manifest
from moorage.backends.kubernetes.watch import Event, pages, watch

_PATIENCE_SECONDS = 15
# An API server that is starting denies everything for a moment.
_PATIENCE_FOR_A_RIGHT_SECONDS = 2
_PAUSE_SECONDS = 0.2


class Namespace:
    """`kind` is as in a path: `pods`. Every method raises `ApiError` or `Unreachable`."""

    def __init__(self, api: Api, installation_id: str) -> None:
        self._api = api
        self._root = f"/api/v1/namespaces/{api.namespace}"
        self._ours = {"labelSelector": f"{names.INSTALLATION}={installation_id}"}
        self.installation_id = installation_id

    async def create(self, kind: str, manifest: Manifest) -> Manifest | None:
        """None if it was there already."""
        try:
            return await self._call("POST", kind, manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            return None

    async def get(self, kind: str, name: str) -> Manifest | None:
        """None unless it exists and is ours."""
        found = await self._call_if_there("GET", f"{kind}/{name}")
        labels = found["metadata"].get("labels", {}) if found else {}
        return found if labels.get(names.INSTALLATION) == self.installation_id else None

    async def patch_pod(self, name: str, patch: Manifest) -> Manifest | None:
        return await self._call_if_there("PATCH", f"pods/{name}", patch)

    async def delete_pod(self, name: str, grace_seconds: int, version: str | None = None) -> bool:
        """False if it is no longer at `version`."""
        options: Manifest = {"gracePeriodSeconds": grace_seconds}
        if version:
            options["preconditions"] = {"resourceVersion": version}
        try:
            await self._call_if_there("DELETE", f"pods/{name}", options)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    async def delete_secrets(self, attempt_id: str) -> None:
        selector = f"{self._ours['labelSelector']},{names.ATTEMPT}={attempt_id}"
        found = await self._call("GET", "secrets", params={"labelSelector": selector})
        for secret in found["items"] or ():
            await self._call_if_there("DELETE", f"secrets/{secret['metadata']['name']}")

    async def attempt_ids(self, kind: str) -> set[str]:
        return {
            attempt_id
            async for page in pages(self._api, f"{self._root}/{kind}", self._ours)
            for item in page["items"] or ()
            if (attempt_id := item["metadata"]["labels"].get(names.ATTEMPT))
        }

    def watch_pods(self) -> AsyncGenerator[Event]:
        return watch(self._api, f"{self._root}/pods", self._ours)

    async def latest_warning(self, pod: Manifest) -> str | None:
        """The kubelet's, if we can learn of it."""
        fields = f"involvedObject.uid={pod['metadata']['uid']},type=Warning"
        with suppress(ApiError, Unreachable):
            params = {"fieldSelector": f"{fields},reason!=FailedScheduling"}
            found = await self._api.call("GET", f"{self._root}/events", params=params)
            if events := found["items"]:
                latest = max(events, key=lambda event: event.get("lastTimestamp") or "")
                return f"{latest.get('reason')}: {latest.get('message')}"
        return None

    def log(self, name: str, *, follow: bool, since: str | None) -> AsyncGenerator[bytes]:
        params = {"container": names.JOB, "timestamps": "true", "follow": str(follow).lower()}
        params |= {"sinceTime": since} if since else {}
        return self._api.stream(f"{self._root}/pods/{name}/log", params)

    async def run(
        self,
        name: str,
        container: str,
        command: tuple[str, ...],
        stdin: AsyncIterator[bytes] | None = None,
    ) -> str | None:
        """Tried once. None if the command succeeded, and otherwise what went wrong."""
        path = f"{self._root}/pods/{name}/exec"
        return await remote.run(self._api, path, container, command, stdin)

    def open_exec(
        self, name: str, command: Sequence[str], *, has_terminal: bool = False
    ) -> AbstractAsyncContextManager[Socket]:
        """In the job's container, with every stream. Tried once."""
        streams = ("stdin", "stdout", "tty" if has_terminal else "stderr")
        params = [("container", names.JOB), *((stream, "true") for stream in streams)]
        params += [("command", word) for word in command]
        path = f"{self._root}/pods/{name}/exec"
        return self._api.websocket(path, params, (remote.CLOSING, *remote.PROTOCOLS))

    def forward_port(self, name: str, port: int) -> AbstractAsyncContextManager[Socket]:
        """Tried once."""
        path = f"{self._root}/pods/{name}/portforward"
        return self._api.websocket(path, {"ports": port}, remote.PROTOCOLS)

    async def _call_if_there(self, method: str, path: str, body: object = None) -> Manifest | None:
        try:
            return await self._call(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _call(
        self, method: str, path: str, body: object = None, params: Params | None = None
    ) -> Manifest:
        began = time.monotonic()
        while True:
            try:
                return await self._api.call(method, f"{self._root}/{path}", body, params=params)
            except (ApiError, Unreachable) as error:
                if time.monotonic() - began >= _patience_seconds(method, error):
                    raise
            await asyncio.sleep(_PAUSE_SECONDS)


def _patience_seconds(method: str, error: ApiError | Unreachable) -> float:
    if isinstance(error, MissingRight):
        return _PATIENCE_FOR_A_RIGHT_SECONDS
    if isinstance(error, Unreachable) or error.status >= 500:
        return _PATIENCE_SECONDS
    # Creations race for the quota's object, and a new quota or namespace takes a moment to work.
    is_early = "status unknown for quota" in error.message or "service account" in error.message
    return _PATIENCE_SECONDS if method == "POST" and (error.reason == "Conflict" or is_early) else 0
