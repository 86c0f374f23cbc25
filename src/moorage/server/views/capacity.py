"""Every node of a project, with a cell for each GPU."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Literal

from moorage.control.control import Control
from moorage.control.state import State
from moorage.model.cluster import Node
from moorage.model.fleet import Fleet
from moorage.model.hardware import GpuModel
from moorage.model.units import gigabytes
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.clusters import ClusterView
from moorage.placement.draft import Draft
from moorage.placement.inventory import Condition, Host
from moorage.placement.marks import Mark, mark_hosts, mark_nodes
from moorage.placement.place import candidates
from moorage.placement.queue import Ticket
from moorage.server.views.fleets import trouble_of
from moorage.wire import capacity as wire

_CONDITIONS: dict[Condition, wire.Condition] = {
    Condition.READY: "ready",
    Condition.BOOTING: "starting",
    Condition.STARTING: "starting",
    Condition.UNREACHABLE: "lost",
    Condition.UNFIT: "unfit",
    Condition.DRAINED: "draining",
    Condition.LEAVING: "draining",
}
_VERDICTS: dict[Mark, Literal["room", "blocked", "never"]] = {
    Mark.ROOM: "room",
    Mark.BLOCKED: "blocked",
    Mark.NEVER: "never",
}
_NOT_NAMED = (Mark.NEVER, "its fleet is not one that the run may use")

HolderKey = tuple[Literal["run", "stopping", "reserved", "foreign"], str]


def capacity_view(control: Control, project_id: str, chosen: Ticket | None) -> wire.Capacity:
    """With `chosen`, each node says how it stands to that waiting run."""
    state, cells = control.state, _Cells(control.state, project_id)
    inventory, fleets = state.inventory, state.fleets_of(project_id)
    reservations = [each for f in fleets if (each := control.writer.cycle.reservations.get(f.id))]
    with closing(Draft(inventory)) as draft:
        for reservation in reservations:
            draft.promise(reservation.picks, reservation.ticket.run_name)
        groups = [_fleet_view(fleet, state, cells) for fleet in fleets]
        if chosen:
            for own in (each for each in reservations if each.ticket.id == chosen.id):
                draft.lend(own.fleet, own.picks, 0, ())
            _add_fits(groups, dict(mark_hosts(inventory, chosen.request)))
    groups = [
        each for each, f in zip(groups, fleets, strict=True) if _has_own_nodes(f, each, state)
    ]
    for cluster in inventory.backends_of(project_id).clusters.values():
        groups.append(group := _cluster_view(cluster, cells))
        if chosen:
            _add_fits([group], _marks_on(cluster, chosen, state))
    return {"groups": groups, "holders": cells.holders()}


class _Cells:
    """Each holder is named once, and cells point to it."""

    def __init__(self, state: State, project_id: str) -> None:
        self._state = state
        self._project_id = project_id
        self._run_names = state.run_names_on_clusters(project_id)
        self._indexes: dict[HolderKey, int] = {}

    def of_host(self, host: Host) -> Iterator[int]:
        shape = host.instance.shape
        kinds = shape.kinds if shape else ()
        has_gpus = any(kind.gpus for kind in kinds)
        for kind in kinds:
            for block in kind.numbers:
                yield from [self._of_block(host, block)] * (len(kind.gpus) if has_gpus else 1)

    def of_node(self, node: Node) -> list[int]:
        cells = []
        for who, count in node.gpu_holders:
            name = self._run_names.get(who)
            stranger = who if name is None else "a run of another project"
            cells += [self._index(("run", name) if name else ("foreign", stranger))] * count
        if (unnamed := node.used.gpus - len(cells)) > 0:
            cells += [self._index(("foreign", "other jobs"))] * unnamed
        return (cells + [wire.FREE] * node.shape.capacity.gpus)[: node.shape.capacity.gpus]

    def holders(self) -> list[wire.Holder]:
        return [
            {"kind": kind, "name": name, "user": None if kind == "foreign" else self._user_of(name)}
            for kind, name in self._indexes
        ]

    def _of_block(self, host: Host, block: int) -> int:
        if holder := host.holders.get(block):
            return self._index(("stopping" if holder.is_stopping else "run", holder.run_name))
        name = host.promised.get(block)
        return self._index(("reserved", name)) if name else wire.FREE

    def _index(self, key: HolderKey) -> int:
        return self._indexes.setdefault(key, len(self._indexes))

    def _user_of(self, run_name: str) -> str | None:
        run = self._state.run_named(self._project_id, run_name)
        return self._state.users[run.user_id].name if run else None


def _fleet_view(fleet: Fleet, state: State, cells: _Cells) -> wire.Group:
    hosts = [host for host in state.hosts_of(fleet.id) if not host.instance.is_on_cluster]
    backend = "local" if fleet.built_in else "cloud" if fleet.is_elastic else "ssh"
    return {
        "kind": "fleet",
        "name": fleet.name,
        "backend": hosts[0].instance.listing.backend if hosts and fleet.is_elastic else backend,
        "message": trouble_of(fleet, state),
        "nodes": [_host_view(host, cells) for host in hosts],
    }


def _has_own_nodes(fleet: Fleet, group: wire.Group, state: State) -> bool:
    """Or may come to have. A fleet on a cluster has the cluster's."""
    backends, wanted = state.inventory.backends_of(fleet.project_id), fleet.configuration.backends
    may_launch = any(wanted is None or each in wanted for each in backends.clouds)
    return bool(group["nodes"]) or not (fleet.is_elastic and backends.clusters) or may_launch


def _host_view(host: Host, cells: _Cells) -> wire.Node:
    instance, hardware = host.instance, host.instance.hardware
    return {
        "name": instance.name,
        "condition": _CONDITIONS[host.condition],
        "message": None if instance.is_booting else instance.fault or host.defect,
        "gpu": _model(hardware.gpus[0].model) if hardware and hardware.gpus else None,
        "cpus": hardware.cpus if hardware else 0,
        "cells": list(cells.of_host(host)),
    }


def _cluster_view(cluster: ClusterView, cells: _Cells) -> wire.Group:
    nodes = (node for _, node in sorted(cluster.nodes.items()) if node.pool_size is None)
    return {
        "kind": "cluster",
        "name": cluster.region or cluster.backend,
        "backend": cluster.backend,
        "message": cluster.fault or cluster.limitation,
        "nodes": [
            {
                "name": node.name,
                "condition": _condition_of(node, cluster),
                "message": f"It {node.obstacle}." if node.obstacle else None,
                "gpu": _model(node.shape.gpu.model) if node.shape.gpu else None,
                "cpus": node.shape.capacity.cpu_millis // 1000,
                "cells": cells.of_node(node),
            }
            for node in nodes
        ],
    }


def _condition_of(node: Node, cluster: ClusterView) -> wire.Condition:
    if cluster.fault or node.is_down:
        return "lost"
    return "draining" if node.obstacle else "ready"


def _marks_on(cluster: ClusterView, ticket: Ticket, state: State) -> dict[str, tuple[Mark, str]]:
    pools = candidates(state.inventory, ticket.request)
    fleets = (pool.fleet for pool, bar in pools if pool.fleet.is_elastic and not bar)
    surveys = [ClusterSurvey(cluster, fleet, ticket.request) for fleet in fleets]
    survey = min(surveys, key=lambda each: each.exclusion is not None, default=None)
    run_names = state.run_names_on_clusters(ticket.request.project_id)
    return dict(mark_nodes(survey, run_names)) if survey else {}


def _add_fits(groups: list[wire.Group], marks: Mapping[str, tuple[Mark, str]]) -> None:
    for node in (node for group in groups for node in group["nodes"]):
        mark, reason = marks.get(node["name"], _NOT_NAMED)
        node["fit"] = {"verdict": _VERDICTS[mark], "reason": reason}


def _model(gpu: GpuModel) -> str:
    return f"{gpu.name} {gigabytes(gpu.memory_bytes)}" if gpu.memory_bytes else gpu.name
