"""Which of a cloud's offers suit one kind of job, within the bounds of its fleet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from moorage.model.cloud import Catalog, CloudOffer, MachineSize, Reservation
from moorage.model.hardware import GIB
from moorage.model.shape import Division, Shape, divide, division_fault
from moorage.model.units import dollars
from moorage.placement.clouds import CloudView
from moorage.placement.fit import Fits, Misfits, Mismatch, Runtime, fit, gpus_satisfy
from moorage.placement.request import Filters
from moorage.spec.resources import Resources

_DEFAULT_DISK_GB = 100


@dataclass(frozen=True, slots=True)
class Wish:
    resources: Resources
    bounds: Resources | None
    """The fleet's, on each whole machine."""
    filters: tuple[Filters, ...]
    """All of them apply."""
    division: Division
    runtime: Runtime
    whole: bool


@dataclass(frozen=True, slots=True)
class Found:
    offers: Sequence[CloudOffer]
    """Cheapest first."""
    zones: Mapping[str, Sequence[str]]
    """Those that are allowed, by region."""
    disk_bytes: int = 0
    reservation: str | None = None
    misfits: Misfits | None = None
    """Why there are none."""


def search(cloud: CloudView, wish: Wish) -> Found:
    return cloud.remembered(wish, lambda: _search(cloud, wish))


def shape_for(size: MachineSize, disk_bytes: int, wish: Wish) -> tuple[Shape, Fits] | None:
    hardware = size.as_hardware(disk_bytes)
    if division_fault(hardware, wish.division):
        return None
    shape = divide(hardware, wish.division)
    fits = fit(shape, wish.resources, wish.runtime, whole=wish.whole)
    return (shape, fits) if isinstance(fits, Fits) else None


def is_within(size: MachineSize, bounds: Resources) -> bool:
    return (
        bounds.cpu.arch in (None, size.arch)
        and size.cpus in bounds.cpu.count
        and size.memory_bytes / GIB in bounds.memory
        and (bounds.gpu is None or gpus_satisfy(size.gpus, bounds.gpu))
    )


def _search(cloud: CloudView, wish: Wish) -> Found:
    catalog = cloud.catalog
    assert catalog is not None
    disks = [each.disk.size for each in (wish.resources, wish.bounds) if each and each.disk]
    most = min((size.max for size in disks if size.max is not None), default=float("inf"))
    disk_gb = max((size.min or 0 for size in disks), default=0) or min(_DEFAULT_DISK_GB, most)
    if disk_gb > most:
        return _none(Mismatch("disk", str(disks[0]), f"a bound of {disks[1]}"))
    disk_bytes = round(disk_gb * GIB)

    suits = [_suits(size, disk_bytes, wish) for size in cloud.sizes]
    offers = [offer for index, offer in cloud.offers if suits[index]]
    if not offers:
        within = " within the fleet's `resources`" if wish.bounds else ""
        within += " and `blocks`" * (wish.division != 1)
        return _none(Mismatch("resources", _in_words(wish.resources), f"no such type{within}"))

    found = Found(offers, catalog.zones, disk_bytes)
    for filters in wish.filters:
        for field, wanted, narrowed in _filtered(found, filters, cloud.backend, catalog):
            if not narrowed.offers:
                cheapest = f"none below {dollars(found.offers[0].price_microdollars)}"
                has = cheapest if field == "max_price" else "no such offer of that size"
                return _none(Mismatch(field, wanted, has))
            found = narrowed
    return found


def _suits(size: MachineSize, disk_bytes: int, wish: Wish) -> bool:
    asked, bounds = wish.resources, wish.bounds
    # Few images run on ARM, whose machines would otherwise always win on price.
    arch = asked.cpu.arch or (bounds and bounds.cpu.arch) or "x86"
    if size.arch != arch or (bounds and not is_within(size, bounds)):
        return False
    if wish.division == 1 and not size.gpus and arch == "x86":
        # Most types are of this kind, and this is several times faster than `fit`.
        return is_within(size, asked)
    return shape_for(size, disk_bytes, wish) is not None


def _filtered(
    found: Found, filters: Filters, backend: str, catalog: Catalog
) -> Iterator[tuple[str, str, Found]]:
    """What is left after each filter that is set."""
    if filters.backends is not None and backend not in filters.backends:
        yield "backends", ", ".join(filters.backends), _only(found, lambda offer: False)
    if filters.regions is not None:
        regions = {name.lower() for name in filters.regions}
        found = _only(found, lambda offer: offer.region in regions)
        yield "regions", ", ".join(filters.regions), found
    if filters.availability_zones is not None:
        found = _in_zones(found, filters.availability_zones)
        yield "availability_zones", ", ".join(filters.availability_zones), found
    if filters.instance_types is not None:
        types = {name.lower() for name in filters.instance_types}
        found = _only(found, lambda offer: offer.instance_type.lower() in types)
        yield "instance_types", ", ".join(filters.instance_types), found
    if filters.is_spot is not None:
        found = _only(found, lambda offer: offer.is_spot is filters.is_spot)
        yield "spot_policy", "spot" if filters.is_spot else "on-demand", found
    if filters.reservation is not None:
        held = catalog.reservations.get(filters.reservation, Reservation("", ""))
        found = _only(found, lambda o: o.instance_type == held.instance_type and not o.is_spot)
        found = replace(_in_zones(found, [held.zone]), reservation=filters.reservation)
        yield "reservation", filters.reservation, found
    if filters.max_price is not None:
        most = filters.max_price
        found = _only(found, lambda offer: offer.price_microdollars / 1e6 <= most)
        yield "max_price", f"${filters.max_price:g}", found


def _only(found: Found, test: Callable[[CloudOffer], bool]) -> Found:
    return replace(found, offers=list(filter(test, found.offers)))


def _in_zones(found: Found, allowed: Sequence[str]) -> Found:
    names = {name.lower() for name in allowed}
    zones = {region: [z for z in own if z in names] for region, own in found.zones.items()}
    return _only(replace(found, zones=zones), lambda offer: bool(zones[offer.region]))


def _none(mismatch: Mismatch) -> Found:
    return Found((), {}, misfits=Misfits((mismatch,)))


def _in_words(asked: Resources) -> str:
    gpu = f" gpu={asked.gpu}" if asked.wants_gpus else ""
    return f"cpu={asked.cpu} memory={asked.memory}{gpu}"
