"""Machines and shares of them."""

from collections.abc import Sequence

from moorage.control.control import Control
from moorage.model.fleet import Listing
from moorage.model.hardware import MIB
from moorage.model.shape import Share
from moorage.placement.explain_clouds import caveat
from moorage.placement.listing import Offers
from moorage.wire import offers as wire


def backend_name(listing: Listing) -> str:
    """dstack's client refuses a backend that it doesn't know, so the region says `local`."""
    return "remote" if listing.backend == "local" else listing.backend


def price(listing: Listing) -> float:
    return listing.price_microdollars / 1e6


def instance_type_view(listing: Listing, share: Share) -> wire.InstanceType:
    return {
        "name": listing.instance_type,
        "resources": {
            "cpu_arch": share.arch,
            "cpus": share.cpus,
            "memory_mib": share.memory_bytes // MIB,
            "gpus": [
                {"name": gpu.name, "memory_mib": gpu.memory_bytes // MIB, "vendor": gpu.vendor}
                for gpu in share.gpus
            ],
            "spot": listing.is_spot,
            "disk": {"size_mib": share.disk_bytes // MIB},
        },
    }


def offer_view(
    listing: Listing, share: Share, availability: str, instance_name: str, zones: Sequence[str] = ()
) -> wire.Offer:
    return {
        "backend": backend_name(listing),
        "instance": instance_type_view(listing, share),
        "region": listing.region,
        "price": price(listing),
        "availability": availability,
        "availability_zones": list(zones or filter(None, [listing.zone])) or None,
        "instance_runtime": "shim",
        "instance_name": instance_name,
        "blocks": share.blocks,
        "total_blocks": share.total_blocks,
    }


def offers_view(offers: Offers) -> list[wire.Offer]:
    return [offer_view(o.listing, o.share, o.availability, o.name, o.zones) for o in offers.first]


def dearest(offers: Offers) -> float | None:
    most = offers.max_price_microdollars
    return None if most is None else most / 1e6


def cloud_notes(control: Control, project_id: str, backends: Sequence[str] | None) -> list[str]:
    clouds = control.state.inventory.backends_of(project_id).clouds.values()
    now = control.writer.clock.now()
    notes = (caveat(each, now) for each in clouds if backends is None or each.backend in backends)
    return [note for note in notes if note]
