"""Connections to the Kubernetes lab, and launches that it can run."""

from contextlib import asynccontextmanager
from dataclasses import replace

from moorage.backends.executor import Bound, Container, Pulling, Ready, Waiting
from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.executor import open_executor
from moorage.model.cluster import Amounts, Demand
from tests.backends.launches import end_all
from tests.lab.kube import Kube


def as_pod(launch):
    return replace(
        launch,
        container=launch.container or Container(Kube.image),
        demand=launch.demand or Demand(Amounts()),
    )


@asynccontextmanager
async def connect_to_cluster(settings, installation_id, **options):
    async with (
        open_api(settings) as api,
        open_executor(api, settings, installation_id, **options) as executor,
    ):
        yield executor


class LikeAHost:
    """Adds what every launch on a cluster has, and hides the facts that only a cluster gives."""

    def __init__(self, executor, adapt=as_pod):
        self.inner = executor
        self._adapt = adapt

    def __getattr__(self, name):
        return getattr(self.inner, name)

    async def start(self, launch):
        await self.inner.start(self._adapt(launch))

    async def follow(self, attempt_id, offset):
        async for fact in self.inner.follow(attempt_id, offset):
            if not isinstance(fact, Waiting | Bound | Pulling):
                yield Ready() if isinstance(fact, Ready) else fact


@asynccontextmanager
async def connect_like_a_host(kube, installation_id, settings=None, **options):
    async with connect_to_cluster(
        settings or kube.settings, installation_id, **options
    ) as executor:
        yield LikeAHost(executor)


def objects_of(kube, installation_id=None):
    """The pods and secrets of one installation, or of all."""
    root = f"/api/v1/namespaces/{kube.namespace}"
    query = "labelSelector=moorage/installation" + (
        f"={installation_id}" if installation_id else ""
    )
    return [
        item["metadata"]["name"]
        for kind in ("pods", "secrets")
        for item in kube.request("GET", f"{root}/{kind}?{query}")["items"]
    ]


async def sweep(kube, installation_id):
    """As a server does with what it doesn't know. Every test thus checks that nothing stays."""
    async with connect_to_cluster(kube.settings, installation_id) as executor:
        await end_all(executor)
        for attempt_id in await executor.list_attempts():
            await executor.forget(attempt_id)
    assert objects_of(kube, installation_id) == []
