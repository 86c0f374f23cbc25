"""How each node stands to one waiting run."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto

from moorage.placement.cluster_survey import ClusterSurvey
from moorage.placement.clusters import has_room
from moorage.placement.explain import bar_in_words, obstacle_in_words
from moorage.placement.explain_clusters import load_in_words
from moorage.placement.fit import Misfits
from moorage.placement.inventory import Horizon, Inventory
from moorage.placement.outcomes import Obstacle
from moorage.placement.place import candidates
from moorage.placement.request import Request
from moorage.placement.survey import Survey


class Mark(Enum):
    ROOM = auto()
    BLOCKED = auto()
    NEVER = auto()


Marked = tuple[str, tuple[Mark, str]]
"""A node's name, how it stands, and why."""

_HAS_ROOM = (Mark.ROOM, "has room for one of its jobs")


def mark_hosts(inventory: Inventory, request: Request) -> Iterator[Marked]:
    """Those of the fleets that it names, or else of all."""
    for pool, bar in candidates(inventory, request):
        survey = Survey(pool, request)
        barred = bar and bar_in_words(bar, pool.fleet, request)
        for group in survey.groups:
            misfits = next((m for m in group.suitability.outcomes if isinstance(m, Misfits)), None)
            for host in survey.hosts(group):
                if barred:
                    mark = (Mark.NEVER, barred)
                elif misfits and group.suitability.is_ruled_out:
                    mark = (Mark.NEVER, misfits.in_words())
                elif min(group.soonest) == Horizon.NOW:
                    mark = _HAS_ROOM
                else:
                    fits = group.suitability.fits if group.is_in_service else None
                    obstacle = Obstacle(host, fits, group.refusal)
                    mark = (Mark.BLOCKED, obstacle_in_words(obstacle, request.port))
                yield host.instance.name, mark


def mark_nodes(survey: ClusterSurvey, run_names: Mapping[str, str]) -> Iterator[Marked]:
    for (shape, obstacle), nodes in survey.cluster.kinds.items():
        causes = [survey.exclusion] if survey.exclusion else survey.misfits_on(shape)
        suited = [
            demand for demand, cause in zip(survey.demands, causes, strict=False) if not cause
        ]
        for node in nodes.values():
            if not suited and causes[0]:
                yield node.name, (Mark.NEVER, causes[0].in_words())
            elif obstacle:
                yield node.name, (Mark.BLOCKED, f"it {obstacle}")
            elif any(has_room(node, demand.least) for demand in suited):
                yield node.name, _HAS_ROOM
            else:
                yield node.name, (Mark.BLOCKED, load_in_words(node, run_names))
