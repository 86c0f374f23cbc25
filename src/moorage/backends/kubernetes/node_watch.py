"""Feeds the view from as much of the cluster as the account may see."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass

from moorage.backends.cluster import NodeNews
from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import Api, ApiError, MissingRight
from moorage.backends.kubernetes.settings import ClusterSettings
from moorage.backends.kubernetes.view import View
from moorage.backends.kubernetes.watch import Event, watch

_NODES = "/api/v1/nodes"
_ALL_PODS = "/api/v1/pods"
_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_BATCH_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class _Rights:
    sees_nodes: bool
    sees_all_pods: bool


async def watch_nodes(
    api: Api, settings: ClusterSettings, installation_id: str, *, recheck_seconds: float = 15
) -> AsyncGenerator[NodeNews]:
    """A right that is granted later is found within `recheck_seconds`, and the view starts over."""
    stirred = asyncio.Event()
    while True:
        rights = await _rights(api)
        limitation = _limitation(rights, api.namespace)
        view = View(settings, installation_id, sees_nodes=rights.sees_nodes, limitation=limitation)
        pods = _ALL_PODS
        if not (rights.sees_nodes and rights.sees_all_pods):
            pods = f"/api/v1/namespaces/{api.namespace}/pods"
        work = [_feed(api, pods, _UNFINISHED, view.on_pod, stirred)]
        if rights.sees_nodes:
            work.append(_feed(api, _NODES, {}, view.on_node, stirred))
        if limitation:
            work.append(_until_rights_change(api, rights, recheck_seconds))
        # Not a TaskGroup: across a `yield`, it would cancel whatever the consumer is doing.
        tasks = [asyncio.create_task(each) for each in work]
        for task in tasks:
            task.add_done_callback(lambda _: stirred.set())
        try:
            while not any(task.done() for task in tasks):
                await stirred.wait()
                await asyncio.sleep(_BATCH_SECONDS)
                stirred.clear()
                if news := view.take_news():
                    yield news
            for task in tasks:
                if task.done():
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _feed(
    api: Api,
    path: str,
    params: Mapping[str, str],
    handle: Callable[[Event], None],
    stirred: asyncio.Event,
) -> None:
    async with aclosing(watch(api, path, params)) as events:
        async for event in events:
            handle(event)
            stirred.set()


async def _until_rights_change(api: Api, rights: _Rights, recheck_seconds: float) -> None:
    while True:
        await asyncio.sleep(recheck_seconds)
        # The watches decide when the cluster has been away for too long.
        with suppress(Unreachable):
            if await _rights(api) != rights:
                return


async def _rights(api: Api) -> _Rights:
    return _Rights(await _may_watch(api, _NODES), await _may_watch(api, _ALL_PODS))


async def _may_watch(api: Api, path: str) -> bool:
    """That takes two rights, and many roles grant only `list`."""
    try:
        page = await api.call("GET", path, params={"limit": 1})
        version = page.get("metadata", {}).get("resourceVersion", "")
        async with api.open_stream(path, {"watch": "true", "resourceVersion": version}):
            return True
    except MissingRight:
        return False
    except ApiError as error:
        if error.status != 403:
            kind = path.rpartition("/")[2]
            raise Unreachable(f"The cluster refuses to list {kind}: {error}") from error
        return False


def _limitation(rights: _Rights, namespace: str) -> str | None:
    if not rights.sees_nodes:
        needed = "nodes" if rights.sees_all_pods else "nodes, and pods in all namespaces"
        return (
            f"The cluster's nodes are not shown: that takes the right to list and watch {needed}."
        )
    if not rights.sees_all_pods:
        return (
            f'Only pods in namespace "{namespace}" are counted, so nodes may be fuller than shown:'
            " seeing all takes the right to list and watch pods in all namespaces."
        )
    return None
