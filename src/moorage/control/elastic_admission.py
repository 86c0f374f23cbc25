"""The fields of a fleet with `nodes` that could not take effect in its project."""

from collections.abc import Collection, Iterator, Sequence

from moorage.model.fleet import BATCH_BACKENDS
from moorage.placement.backends import Backends
from moorage.spec.errors import Problem, did_you_mean, either, show
from moorage.spec.fleet import Fleet, Nodes

MOST_KEPT = 1000

_NOT_FOR_CLUSTERS = ("availability_zones", "instance_types", "reservation", "tags")


def elastic_problems(backends: Backends, fleet: Fleet, nodes: Nodes) -> Iterator[Problem]:
    if not backends.names:
        advice = 'use "ssh_config", or give it one in the server\'s config.yml'
        yield Problem(("nodes",), f"this project has no backend that creates instances; {advice}")
        return
    usable = [each for each in backends.names if fleet.backends is None or each in fleet.backends]
    if not usable:
        yield Problem(
            ("backends",), f"here only {either(map(show, backends.names))} creates instances"
        )
        return
    if fleet.backend_options:
        yield Problem(("backend_options",), "there is no such backend")
    if nodes.target > MOST_KEPT:
        yield Problem(("nodes",), f"at most {MOST_KEPT} can be kept")
    if not set(usable) & backends.clouds.keys():
        yield from _cluster_problems(fleet, nodes, is_batch=bool(BATCH_BACKENDS & set(usable)))

    known = [backends.regions_of(backend) for backend in usable]
    if all(known):
        yield from _unknown("regions", fleet.regions, [name for each in known for name in each])
        if zones := [zone for each in known for own in each.values() for zone in own]:
            yield from _unknown("availability_zones", fleet.availability_zones, zones)


def _cluster_problems(fleet: Fleet, nodes: Nodes, *, is_batch: bool) -> Iterator[Problem]:
    if nodes.target:
        advice = f"write 0..{'' if nodes.max is None else nodes.max}"
        yield Problem(("nodes",), f"on a cluster an instance exists only with its job; {advice}")
    meaningless = {
        **{name: getattr(fleet, name) for name in _NOT_FOR_CLUSTERS},
        "blocks": fleet.blocks != 1,
        "runtime": fleet.runtime == "process" and not is_batch,
        "spot_policy": fleet.spot_policy == "spot",
    }
    for name, is_set in meaningless.items():
        if is_set:
            yield Problem((name,), "can't take effect on a cluster")


def _unknown(field: str, wanted: Sequence[str] | None, known: Collection[str]) -> Iterator[Problem]:
    """A list may also name those of backends that this server lacks."""
    if wanted is not None and not {name.lower() for name in wanted} & {
        name.lower() for name in known
    }:
        advice = did_you_mean(wanted[0], known) if wanted else ""
        yield Problem((field,), f"expected {either(map(show, known))}.{advice}".rstrip("."))
