"""The route that sums offers up by GPU model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from fastapi import APIRouter, Response

from moorage.control.admission import admit_listing, effective
from moorage.control.errors import Refused
from moorage.control.plan import plan_offers
from moorage.model.hardware import MIB
from moorage.model.run_spec import RunSpec
from moorage.placement.listing import Offer, View
from moorage.server.api.context import Body, TheCaller, TheControl, reply
from moorage.server.views.offers import backend_name, price
from moorage.wire import gpus as wire

router = APIRouter()

_ALL = 10**7


class ListGpus(Body):
    run_spec: RunSpec
    group_by: list[Literal["backend", "region", "count"]] | None = None
    full_offers: bool = False
    unallocated_resources: bool = False
    reverse: bool = False


@router.post("/api/project/{project}/gpus/list", response_model=wire.GpuListing)
async def list_gpus(body: ListGpus, control: TheControl, caller: TheCaller) -> Response:
    by, spec = body.group_by or [], effective(body.run_spec)
    if "region" in by and "backend" not in by:
        raise Refused("Grouping by region needs grouping by backend too.")
    await control.refresh_offers(caller.project.id, spec.configuration.backends)
    admit_listing(control.state, caller, spec)
    view = View(
        _ALL, whole=body.full_offers, unallocated=body.unallocated_resources, for_listing=True
    )
    wanted = spec.configuration.resources.gpu
    of_cpus = wanted is not None and wanted.count.max == 0

    groups: dict[object, list[Offer]] = defaultdict(list)
    for offer in plan_offers(control.state, caller, spec, view).offers[0].first:
        share = offer.share
        if of_cpus or share.gpus:
            facts = {
                "backend": backend_name(offer.listing),
                "region": offer.listing.region,
                "count": share.cpus if of_cpus else len(share.gpus),
            }
            groups[share.gpus[:1], *(facts[name] for name in by)].append(offer)

    def order(offers: Sequence[Offer]) -> tuple[bool, float]:
        is_usable = any(offer.availability in ("idle", "available") for offer in offers)
        dearest = max(price(offer.listing) for offer in offers)
        return (not is_usable, -dearest if body.reverse else min(map(_unit_price, offers)))

    ordered = sorted(groups.values(), key=order)
    if of_cpus:
        return reply(wire.GpuListing(gpus=[], cpus=[_cpu_group(each, by) for each in ordered]))
    return reply(wire.GpuListing(gpus=[_gpu_group(each, by) for each in ordered], cpus=None))


def _gpu_group(offers: Sequence[Offer], by: Sequence[str]) -> wire.GpuGroup:
    model = offers[0].share.gpus[0]
    return {
        **_group(offers, by, (len(offer.share.gpus) for offer in offers)),
        "name": model.name,
        "memory_mib": model.memory_bytes // MIB,
        "vendor": model.vendor,
        "offer_price": _span(price(offer.listing) for offer in offers),
    }


def _cpu_group(offers: Sequence[Offer], by: Sequence[str]) -> wire.CpuGroup:
    return {
        **_group(offers, by, (offer.share.cpus for offer in offers)),
        "cpu_arch": sorted({offer.share.arch for offer in offers}),
        "memory_mib": _span(offer.share.memory_bytes // MIB for offer in offers),
    }


def _group(offers: Sequence[Offer], by: Sequence[str], counts: Iterable[int]) -> wire.Group:
    group = wire.Group(
        availability=sorted({offer.availability for offer in offers}),
        spot=sorted({"spot" if offer.listing.is_spot else "on-demand" for offer in offers}),
        count=_span(counts),
        price=_span(map(_unit_price, offers)),
    )
    backends = sorted({backend_name(offer.listing) for offer in offers})
    regions = sorted({offer.listing.region for offer in offers})
    if "backend" not in by:
        return group | {"backends": backends}
    group["backend"] = backends[0]
    return group | {"region": regions[0]} if "region" in by else group | {"regions": regions}


def _unit_price(offer: Offer) -> float:
    return price(offer.listing) / max(len(offer.share.gpus), 1)


def _span(values: Iterable[float]) -> wire.Span:
    ordered = sorted(values)
    return {"min": ordered[0], "max": ordered[-1]}
