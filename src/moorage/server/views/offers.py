"""Machines and shares of them."""

from moorage.model.fleet import Listing
from moorage.model.hardware import MIB
from moorage.model.shape import Share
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
            "spot": False,
            "disk": {"size_mib": share.disk_bytes // MIB},
        },
    }


def offer_view(listing: Listing, share: Share, availability: str, instance_name: str) -> wire.Offer:
    return {
        "backend": backend_name(listing),
        "instance": instance_type_view(listing, share),
        "region": listing.region,
        "price": price(listing),
        "availability": availability,
        "availability_zones": None,
        "instance_runtime": "shim",
        "instance_name": instance_name,
        "blocks": share.blocks,
        "total_blocks": share.total_blocks,
    }
