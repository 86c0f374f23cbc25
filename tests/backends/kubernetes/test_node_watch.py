"""The view of a real cluster."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import pytest

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.node_watch import watch_nodes
from moorage.backends.kubernetes.settings import Pool
from moorage.backends.kubernetes.watch import ListBegins, ListEnds, watch
from moorage.model.cluster import Amounts, Node, NodeGpu, NodeShape
from moorage.model.hardware import GIB, GpuModel


class Follower:
    def __init__(self, stream):
        self._stream = stream
        self.nodes = {}

    async def until(self, condition):
        async with asyncio.timeout(60):
            async for news in self._stream:
                self.news = news
                if news.is_whole:
                    self.nodes.clear()
                self.nodes |= {node.name: node for node in news.changed}
                for name in news.removed:
                    del self.nodes[name]
                if condition(self.nodes):
                    return


@asynccontextmanager
async def following(kube, **changes):
    settings = replace(kube.settings, **changes)
    async with (
        open_api(settings) as api,
        aclosing(watch_nodes(api, settings, "us", recheck_seconds=0.1)) as stream,
    ):
        follower = Follower(stream)
        await follower.until(lambda _: True)
        yield follower


async def test_it_follows_nodes_and_pods(rough_kube):
    kube = rough_kube
    async with following(kube) as view:
        assert (view.news.is_whole, view.news.limitation) == (True, None)
        assert view.nodes["node-a"].shape.gpu.model == GpuModel("nvidia", "A100", 80 * GIB)

        kube.add_node("l4", "NVIDIA-L4", 4, taints=["nvidia.com/gpu=present:NoSchedule"])
        held = kube.hold("l4", gpus=3, cpu="1500m", name="notebook")
        await view.until(lambda nodes: "l4" in nodes and nodes["l4"].used.gpus)
        gpu = NodeGpu(GpuModel("nvidia", "L4", 24 * GIB), ("nvidia.com/gpu.product", "NVIDIA-L4"))
        shape = NodeShape("x86", Amounts(16_000, 64 * GIB, 1024 * GIB, 4, 110), gpu)
        used = Amounts(1500, gpus=3, jobs=1)
        assert view.nodes["l4"] == Node("l4", shape, used, (("pod others/notebook", 3),))

        path = f"/api/v1/namespaces/others/pods/{held.name}/status"
        kube.request("PATCH", path, {"status": {"phase": "Succeeded"}})
        await view.until(lambda nodes: nodes["l4"] == Node("l4", shape))
        kube.kubectl("cordon", "l4")
        await view.until(lambda nodes: nodes["l4"].obstacle == "is cordoned")
        kube.remove_node("l4")
        await view.until(lambda nodes: "l4" not in nodes)


async def test_a_restarted_api_server_loses_nothing(rough_kube):
    kube = rough_kube
    kube.add_node("stays", "Tesla-T4", 1)
    held = kube.hold("stays", gpus=1)
    async with (
        following(kube) as view,
        open_api(kube.settings) as api,
        aclosing(watch(api, "/api/v1/nodes")) as events,
    ):
        # This watch stands still from here, so the new server has no history for it: a real 410.
        while await anext(events) != ListEnds():
            pass
        kube.add_node("goes")
        await view.until(lambda nodes: "goes" in nodes)

        await asyncio.to_thread(kube.restart_api_server)
        held.delete()
        kube.remove_node("goes")
        await view.until(lambda nodes: "goes" not in nodes and not nodes["stays"].used.gpus)
        assert await anext(events) == ListBegins()


async def test_a_crashed_node_and_its_return(rough_kube):
    async with following(rough_kube) as view:
        await asyncio.to_thread(rough_kube.crash, "node-b")
        await view.until(lambda nodes: nodes["node-b"].obstacle == "is not ready")
        await asyncio.to_thread(rough_kube.revive, "node-b")
        await view.until(lambda nodes: not nodes["node-b"].obstacle and nodes["node-b"].shape.gpu)


async def test_with_rights_in_one_namespace_only_pools_are_listed(kube):
    file, pool = str(kube.namespace_only_kubeconfig), Pool("spare", 3, Amounts(4000), {})
    async with following(kube, kubeconfig_file=file, pools=(pool,)) as view:
        assert (list(view.nodes), view.news.sees_nodes) == (["spare"], False)
        assert view.news.limitation == (
            "The cluster's nodes are not shown: that takes the right to list and watch nodes,"
            " and pods in all namespaces."
        )


async def test_other_namespaces_count_once_the_right_is_granted(rough_kube):
    kube = rough_kube
    kube.add_node("t4", "Tesla-T4", 4)
    kube.hold("t4", gpus=2)
    kube.hold("t4", gpus=1, namespace=kube.namespace)
    file = kube.account("half-blind", cluster_rights=["nodes"])
    async with following(kube, kubeconfig_file=str(file)) as view:
        assert view.nodes["t4"].used.gpus == 1
        assert view.news.limitation.startswith('Only pods in namespace "moorage" are counted')
        grant = ["--clusterrole=moorage", "--serviceaccount=moorage:half-blind"]
        kube.kubectl("create", "clusterrolebinding", "granted", *grant)
        await view.until(lambda nodes: nodes["t4"].used.gpus == 3)
        assert view.news.limitation is None


async def test_a_namespace_in_which_the_account_has_no_rights(kube):
    file = str(kube.namespace_only_kubeconfig)
    with pytest.raises(Unreachable, match='may not list pods in namespace "others"'):
        async with following(kube, kubeconfig_file=file, namespace="others"):
            pass
