"""A cluster's nodes as offers."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.model.cluster import Amounts, Node, share_of
from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.clusters import has_room, unallocated
from moorage.placement.listing import Offer, View


def nodes_on_offer(survey: ClusterSurvey, kind: int, view: View) -> list[Node]:
    """Those that look free come first."""
    if survey.exclusion:
        return []
    least = survey.demands[kind].least
    nodes = (node for alike in survey.suiting(kind) for node in alike.values())
    free: list[Node] = []
    full: list[Node] = []
    for node in sorted(nodes, key=lambda node: node.name):
        (free if has_room(node, least) else full).append(node)
    return free if view.unallocated else free + full


def node_offers(survey: ClusterSurvey, kind: int, nodes: list[Node], view: View) -> Iterator[Offer]:
    least = survey.demands[kind].least
    availability = "not_available" if survey.cluster.fault else "available"
    for node in nodes:
        amounts = unallocated(node) if view.unallocated else node.shape.capacity
        if not view.whole:
            amounts = _cut_down(amounts, least) if view.for_listing else least
        listing = replace(survey.listing, instance_type=node.name)
        yield Offer(listing, node.name, share_of(node.shape, amounts), availability)


def _cut_down(whole: Amounts, least: Amounts) -> Amounts:
    """A listing shows all that a node has of whatever was not asked for."""
    return Amounts(
        cpu_millis=least.cpu_millis or whole.cpu_millis,
        memory_bytes=least.memory_bytes or whole.memory_bytes,
        disk_bytes=least.disk_bytes or whole.disk_bytes,
        gpus=least.gpus or whole.gpus,
    )
