"""Nodes and their load, kept from the events of two watches. No I/O."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from moorage.backends.cluster import NodeNews
from moorage.backends.kubernetes.accounting import Requests, charged_node, pod_requests
from moorage.backends.kubernetes.api import Json
from moorage.backends.kubernetes.names import ATTEMPT, INSTALLATION
from moorage.backends.kubernetes.nodes import read_node, read_pool
from moorage.backends.kubernetes.settings import ClusterSettings
from moorage.backends.kubernetes.watch import Deleted, Event, ListBegins, ListEnds, Put
from moorage.model.cluster import Amounts, Node


class _Load(NamedTuple):
    """All that is kept of a pod."""

    requests: Requests
    attempt_id: str | None


@dataclass(slots=True)
class _Listing:
    is_complete: bool = False
    unconfirmed: set[str] = field(default_factory=set)


class View:
    def __init__(
        self,
        settings: ClusterSettings,
        installation_id: str,
        *,
        sees_nodes: bool = True,
        limitation: str | None = None,
    ) -> None:
        self._settings = settings
        self._installation_id = installation_id
        self._sees_nodes = sees_nodes
        self._limitation = limitation
        self._node_listing = _Listing(is_complete=not sees_nodes)
        self._pod_listing = _Listing()
        self._nodes: dict[str, Node] = {}
        self._node_by_pod: dict[str, str] = {}
        self._loads_by_node: dict[str, dict[str, _Load]] = {}
        self._touched: set[str] = set()
        self._told: dict[str, Node] | None = None

    def on_node(self, event: Event) -> None:
        match event:
            case Put(item):
                node = read_node(item, self._settings.tolerations)
                self._node_listing.unconfirmed.discard(node.name)
                self._nodes[node.name] = node
                self._touched.add(node.name)
            case Deleted(item):
                self._drop_node(item["metadata"]["name"])
            case ListBegins():
                self._node_listing = _Listing(unconfirmed=set(self._nodes))
            case ListEnds():
                self._node_listing = _settle(self._node_listing, self._drop_node)

    def on_pod(self, event: Event) -> None:
        match event:
            case Put(item):
                self._put_pod(item)
            case Deleted(item):
                self._drop_pod(_pod_key(item))
            case ListBegins():
                self._pod_listing = _Listing(unconfirmed=set(self._node_by_pod))
            case ListEnds():
                self._pod_listing = _settle(self._pod_listing, self._drop_pod)

    def take_news(self) -> NodeNews | None:
        """What changed since the last call. Half a list would miscount, so that gives nothing."""
        if not (self._node_listing.is_complete and self._pod_listing.is_complete):
            return None
        is_first, told = self._told is None, self._told or {}
        changed, removed = [], []
        for name in sorted(self._touched):
            if name not in self._nodes:
                if told.pop(name, None):
                    removed.append(name)
            elif (node := self._loaded(self._nodes[name])) != told.get(name):
                told[name] = node
                changed.append(node)
        self._told, self._touched = told, set()
        if is_first:
            changed += map(read_pool, self._settings.pools)
        elif not (changed or removed):
            return None
        return NodeNews(
            tuple(changed), tuple(removed), is_first, self._sees_nodes, self._limitation
        )

    def _drop_node(self, name: str) -> None:
        self._nodes.pop(name, None)
        self._touched.add(name)

    def _put_pod(self, item: Json) -> None:
        key = _pod_key(item)
        self._pod_listing.unconfirmed.discard(key)
        self._drop_pod(key)
        if (node := charged_node(item)) is None:
            return
        labels = item["metadata"].get("labels", {})
        is_ours = labels.get(INSTALLATION) == self._installation_id
        load = _Load(pod_requests(item), labels.get(ATTEMPT) if is_ours else None)
        self._node_by_pod[key] = sys.intern(node)
        self._loads_by_node.setdefault(node, {})[key] = load
        self._touched.add(node)

    def _drop_pod(self, key: str) -> None:
        if (node := self._node_by_pod.pop(key, None)) is None:
            return
        del self._loads_by_node[node][key]
        if not self._loads_by_node[node]:
            del self._loads_by_node[node]
        self._touched.add(node)

    def _loaded(self, node: Node) -> Node:
        if not (loads := self._loads_by_node.get(node.name)):
            return node
        is_amd = node.shape.gpu is not None and node.shape.gpu.model.vendor == "amd"
        holders = Counter[str]()
        for key, (requests, attempt_id) in loads.items():
            if gpus := requests.amd_gpus if is_amd else requests.nvidia_gpus:
                holders[attempt_id or f"pod {key}"] += gpus
        return replace(
            node,
            used=_total([load.requests for load in loads.values()], is_amd=is_amd),
            used_by_us=_total([e.requests for e in loads.values() if e.attempt_id], is_amd=is_amd),
            gpu_holders=tuple(sorted(holders.items())),
        )


def _total(pods: list[Requests], *, is_amd: bool) -> Amounts:
    return Amounts(
        cpu_millis=sum(each.cpu_millis for each in pods),
        memory_bytes=sum(each.memory_bytes for each in pods),
        disk_bytes=sum(each.disk_bytes for each in pods),
        gpus=sum(each.amd_gpus if is_amd else each.nvidia_gpus for each in pods),
        jobs=len(pods),
    )


def _pod_key(item: Json) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def _settle(listing: _Listing, drop: Callable[[str], None]) -> _Listing:
    for key in listing.unconfirmed:
        drop(key)
    return _Listing(is_complete=True)
