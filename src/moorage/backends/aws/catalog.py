"""What the account can launch, where, and at what price."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from moorage.backends.aws.api import Ec2
from moorage.backends.aws.network import usable_subnets
from moorage.backends.price_list import PriceList
from moorage.backends.provider import CloudFault, CloudRefusal
from moorage.model.cloud import Catalog, CloudOffer, MachineSize, Reservation
from moorage.model.hardware import GIB

# The GPU image's open driver needs Turing or later, and can't drive a fraction of a card (g6f).
_SUPPORTED = re.compile(
    r"([cmr][5-9][a-z-]*|t[2-4][ag]?|g4dn|g5g?|gr?[67]e?|p4de?|p5(en?)?|p6-b[0-9]+)\.(?!metal).+"
)
# gpuhunt lists every type as x86.
_GRAVITON = re.compile(r"a1\.|[a-z]+[0-9]+g|p6e-gb")
_LEAST_MEMORY_BYTES = 2 * GIB
_REGION_PATIENCE_SECONDS = 20


def screen(experimental: Collection[str], name: str, size: MachineSize) -> MachineSize | None:
    if name in experimental or (
        _SUPPORTED.fullmatch(name) and size.memory_bytes >= _LEAST_MEMORY_BYTES
    ):
        return replace(size, arch="arm") if _GRAVITON.match(name) else size
    return None


class Shop:
    def __init__(self, ec2: Ec2, cache: Path) -> None:
        self._ec2 = ec2
        wanted = partial(screen, ec2.settings.experimental_instance_types)
        self._prices = PriceList("aws", ec2.settings.catalog, cache, wanted)
        self._offers: tuple[CloudOffer, ...] = ()

    async def catalog(self) -> Catalog:
        regions = await self._regions()
        zones: dict[str, tuple[str, ...]] = {}
        reservations: dict[str, Reservation] = {}
        faults: dict[str, CloudFault] = {}

        async def survey(region: str) -> None:
            try:
                async with asyncio.timeout(_REGION_PATIENCE_SECONDS):
                    zones[region] = tuple(await usable_subnets(self._ec2, region))
                    reservations.update(await self._reservations(region))
            except CloudFault as fault:
                faults[region] = fault
            except TimeoutError:
                faults[region] = CloudFault(f"EC2 in {region} did not answer in time.")

        await asyncio.gather(*map(survey, regions))
        if not zones:
            raise faults[regions[0]]
        prices = await self._prices.read()
        offers = tuple(offer for offer in prices.offers if offer.region in zones)
        if offers != self._offers:
            self._offers = offers

        notes = [prices.limitation]
        for lack, places in (
            ("No offers", sorted(faults.keys() - zones.keys())),
            ("No reservations", sorted(faults.keys() & zones.keys())),
        ):
            if places:  # One cause will do: it tends to be the same everywhere.
                notes.append(f"{lack} from {', '.join(places)}: {faults[places[0]]}")
        wanted = set(self._ec2.settings.experimental_instance_types)
        if unpriced := sorted(wanted - {offer.instance_type for offer in offers}):
            notes.append(f"The catalog has no price for {', '.join(unpriced)}.")
        limitation = " ".join(filter(None, notes)) or None
        zones = dict(sorted(zones.items()))
        return Catalog(self._offers, zones, prices.priced_at, reservations, limitation)

    async def _regions(self) -> list[str]:
        settings = self._ec2.settings
        if settings.regions:
            return list(settings.regions)
        if settings.vpc_ids and not settings.default_vpcs:
            return sorted(settings.vpc_ids)
        enabled = (await self._ec2.call(None, "DescribeRegions"))["Regions"]
        if not enabled:
            raise CloudRefusal("The AWS account has no region enabled.")
        return sorted(region["RegionName"] for region in enabled)

    async def _reservations(self, region: str) -> dict[str, Reservation]:
        found = await self._ec2.find(region, "DescribeCapacityReservations", {"state": "active"})
        return {
            each["CapacityReservationId"]: Reservation(
                each["AvailabilityZone"], each["InstanceType"]
            )
            for each in found
        }
