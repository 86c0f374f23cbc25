"""One Kubernetes cluster as a `Cluster`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from moorage.backends.cluster import Cluster, NodeNews, VolumeOrder
from moorage.backends.executor import Launcher
from moorage.backends.kubernetes import node_watch, volumes
from moorage.backends.kubernetes.api import Api, open_api
from moorage.backends.kubernetes.executor import open_executor
from moorage.backends.kubernetes.settings import ClusterSettings


@asynccontextmanager
async def connect_kubernetes(
    settings: ClusterSettings, installation_id: str
) -> AsyncIterator[Cluster]:
    async with (
        open_api(settings) as api,
        open_executor(api, settings, installation_id) as executor,
    ):
        yield _Kubernetes(api, settings, installation_id, executor)


@dataclass(frozen=True, slots=True)
class _Kubernetes:
    api: Api
    settings: ClusterSettings
    installation_id: str
    executor: Launcher

    def watch_nodes(self) -> AsyncGenerator[NodeNews]:
        return node_watch.watch_nodes(self.api, self.settings, self.installation_id)

    async def look_again(self) -> None:
        """The watch keeps the picture current."""

    async def provide_volume(self, order: VolumeOrder) -> int:
        return await volumes.provide_volume(self.api, self.installation_id, order)

    async def delete_volume(self, name: str) -> None:
        await volumes.delete_volume(self.api, self.installation_id, name)
