import pytest

from moorage.backends.cluster import NodeNews
from moorage.backends.kubernetes.nodes import read_node
from moorage.backends.kubernetes.settings import ClusterSettings, Pool, Toleration
from moorage.backends.kubernetes.view import View
from moorage.backends.kubernetes.watch import Deleted, ListBegins, ListEnds, Put
from moorage.model.cluster import Amounts, Node, NodeGpu, NodeShape
from moorage.model.hardware import GIB, GpuModel

GPU = "nvidia.com/gpu"


def node(name="a", *, labels=None, ready="True", allocatable=None, **spec):
    conditions = [{"type": "Ready", "status": ready}]
    return {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
        "status": {"conditions": conditions, "allocatable": allocatable or {GPU: "8"}},
    }


def tainted(key, value=None, effect="NoSchedule"):
    return node(taints=[{"key": key, "effect": effect} | ({"value": value} if value else {})])


def pod(name, on="a", requests=None, *, labels=None, phase="Running", **spec):
    containers = [{"name": "main", "resources": {"requests": requests or {GPU: "1"}}}]
    return {
        "metadata": {"namespace": "ml", "name": name, "labels": labels or {}},
        "spec": {"nodeName": on, "containers": containers, **spec},
        "status": {"phase": phase},
    }


def relist(handle, items):
    for event in (ListBegins(), *map(Put, items), ListEnds()):
        handle(event)


def view_of(nodes, pods=(), **settings):
    view = View(ClusterSettings(**settings), "us")
    relist(view.on_node, nodes)
    relist(view.on_pod, pods)
    return view


def used_gpus(news):
    return {each.name: each.used.gpus for each in news.changed}


OBSTACLES = {
    "plain": (node(), None),
    "not ready": (node(ready="False"), "is not ready"),
    "lost": (node(ready="Unknown"), "is not ready"),
    "never heard from": ({"metadata": {"name": "a"}}, "is not ready"),
    "cordoned": (node(unschedulable=True), "is cordoned"),
    "NVIDIA's taint": (tainted(GPU, "present"), None),
    "AMD's taint": (tainted("amd.com/gpu"), None),
    "a team's taint": (tainted("team", "b"), "has the taint team=b:NoSchedule"),
    "one that evicts": (tainted("drain", effect="NoExecute"), "has the taint drain:NoExecute"),
    "a mere preference": (tainted("team", "b", "PreferNoSchedule"), None),
    "tolerated by value": (tainted("team", "a"), None),
    "tolerated by key": (tainted("sku", "gpu"), None),
    "Windows": (node(labels={"kubernetes.io/os": "windows"}), "runs windows"),
    "a mainframe": (node(labels={"kubernetes.io/arch": "s390x"}), "has s390x processors"),
}


@pytest.mark.parametrize(("item", "expected"), OBSTACLES.values(), ids=list(OBSTACLES))
def test_obstacle(item, expected):
    assert read_node(item, [Toleration("team", "a"), Toleration("sku")]).obstacle == expected


def test_sidecars_count_and_finished_pods_do_not():
    sidecar = {"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1500m"}}}
    view = view_of(
        [node(allocatable={"cpu": "7500m", "memory": "34359738368000m", "pods": "110"})],
        [
            pod("web", requests={"cpu": "2"}, initContainers=[sidecar]),
            pod("done", requests={"cpu": "4"}, phase="Succeeded"),
        ],
    )
    shape = NodeShape("x86", Amounts(7500, 32 * GIB, jobs=110))
    assert view.take_news() == NodeNews((Node("a", shape, Amounts(3500, jobs=1)),), is_whole=True)


def test_a_card_cut_up_by_mig_is_not_counted():
    labels = {f"{GPU}.product": "NVIDIA-A100-SXM4-80GB", f"{GPU}.count": "4"}
    item = node(labels=labels, allocatable={GPU: "3", "nvidia.com/mig-1g.10gb": "7"})
    assert read_node(item, ()).shape.capacity.gpus == 3


def test_a_node_whose_gpus_are_not_advertised_yet_has_none():
    item = node(labels={f"{GPU}.product": "NVIDIA-L4"}, allocatable={GPU: "0"})
    assert read_node(item, ()).shape == NodeShape("x86", Amounts())


def test_our_pods_hold_gpus_under_their_attempts_id():
    ours = {"moorage/installation": "us", "moorage/attempt": "7"}
    pods = [
        pod("job", labels=ours),
        pod("rival", labels=ours | {"moorage/installation": "them"}),
        pod("notebook", requests={GPU: "2"}),
        pod("web", requests={"cpu": "1"}),
    ]
    (seen,) = view_of([node()], pods).take_news().changed
    assert seen.gpu_holders == (("7", 1), ("pod ml/notebook", 2), ("pod ml/rival", 1))
    assert (seen.used.gpus, seen.used_by_us) == (4, Amounts(gpus=1, jobs=1))


def test_amd_cards_are_counted_on_an_amd_node():
    amd = {"amd.com/gpu": "2"}
    assert used_gpus(view_of([node(allocatable=amd)], [pod("p", "a", amd)]).take_news()) == {"a": 2}


def test_pools_are_listed_without_nodes():
    selector = ("cloud.google.com/gke-accelerator", "nvidia-l4")
    pool = Pool("l4", 5, Amounts(gpus=2), dict([selector, ("kubernetes.io/arch", "arm64")]))
    gpu = NodeGpu(GpuModel("nvidia", "L4", 24 * GIB), selector)
    assert view_of([], pools=(pool,)).take_news() == NodeNews(
        (Node("l4", NodeShape("arm", Amounts(gpus=2), gpu), pool_size=5),), is_whole=True
    )


def test_only_real_changes_are_news():
    view = view_of([node("a"), node("b")], [pod("p")])
    view.take_news()
    view.on_node(Put(node("a")))
    view.on_pod(Put(pod("p")))
    view.on_node(Put(node("brief")))
    view.on_node(Deleted(node("brief")))
    assert view.take_news() is None
    view.on_pod(Deleted(pod("p")))
    assert used_gpus(view.take_news()) == {"a": 0}


def test_a_pod_may_be_seen_before_its_node():
    view = view_of([], [pod("p")])
    view.take_news()
    view.on_node(Put(node()))
    news = view.take_news()
    assert (used_gpus(news), news.is_whole) == ({"a": 1}, False)


def test_a_new_list_reveals_what_vanished_or_moved():
    view = view_of([node("a"), node("b"), node("c")], [pod("gone"), pod("moved")])
    view.take_news()
    view.on_pod(ListBegins())
    view.on_pod(Put(pod("only in a list that broke off")))
    assert view.take_news() is None
    relist(view.on_pod, [pod("moved", "b")])
    relist(view.on_node, [node("a"), node("b")])
    news = view.take_news()
    assert (used_gpus(news), news.removed) == ({"a": 0, "b": 1}, ("c",))
