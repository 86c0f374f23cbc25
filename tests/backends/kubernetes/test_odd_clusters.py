"""Clusters that the lab can't be: with a wrong clock, or with half a right."""

import asyncio
from contextlib import aclosing

import pytest
from aiohttp import web

from moorage.backends.executor import Waiting
from moorage.backends.kubernetes.executor import open_executor
from moorage.backends.kubernetes.node_watch import watch_nodes
from moorage.backends.kubernetes.settings import ClusterSettings
from tests.backends.kubernetes.scripted import lines, refusal, scripted

NOTHING = {"metadata": {"resourceVersion": "1"}, "items": []}
UNBOUND = {
    "metadata": {
        "name": "moorage-job",
        "resourceVersion": "2",
        "creationTimestamp": "2020-01-01T00:00:00Z",
        "labels": {"moorage/installation": "us", "moorage/attempt": "job"},
        "annotations": {"moorage/patience-seconds": "600"},
    },
    "spec": {"containers": [{"name": "job"}]},
    "status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "Soon."}]},
}


async def test_a_new_pod_has_all_its_patience_though_the_clusters_clock_is_behind():
    async def answer(request):
        if "watch" in request.query:
            return lines(("ADDED", UNBOUND))
        return web.json_response(NOTHING)

    async with (
        scripted(*[answer] * 1000) as (api, requests),
        open_executor(api, ClusterSettings(), "us") as executor,
        asyncio.timeout(30),
    ):
        # The watch tells of it, as it may before the answer to our own request does.
        while not await executor.list_attempts():
            pass
        async with aclosing(executor.follow("job", 0)) as facts:
            assert await anext(facts) == Waiting("Soon.")
        await executor.list_attempts()
    assert {request.method for request in requests} == {"GET"}


UNWATCHABLE = {
    "nodes": ("/api/v1/nodes", False, "The cluster's nodes are not shown"),
    "others' pods": ("/api/v1/pods", True, 'Only pods in namespace "default" are counted'),
}


@pytest.mark.parametrize(
    ("path", "sees_nodes", "limitation"), UNWATCHABLE.values(), ids=list(UNWATCHABLE)
)
async def test_what_may_be_listed_but_not_watched_is_done_without(path, sees_nodes, limitation):
    async def answer(request):
        if "watch" not in request.query:
            return web.json_response(NOTHING)
        denial = 'User "me" cannot watch resource "it" in API group "" at the cluster scope'
        return refusal(403, denial) if request.path == path else lines()

    async with (
        scripted(*[answer] * 1000) as (api, _),
        aclosing(watch_nodes(api, ClusterSettings(), "us")) as stream,
    ):
        news = await anext(stream)
    assert news.sees_nodes == sees_nodes
    assert news.limitation.startswith(limitation)
