"""Whether one job suits one kind of machine, and how many blocks of it the job takes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from moorage.model.fleet import Listing
from moorage.model.hardware import GIB, GpuModel
from moorage.model.shape import Shape, Share
from moorage.model.units import cards, gigabytes
from moorage.model.volume import Site
from moorage.placement.request import Filters
from moorage.spec import gpus as catalog
from moorage.spec.ranges import Range
from moorage.spec.resources import Gpu, Resources

_DEFAULTS = Resources()


class Runtime(Enum):
    PROCESS = auto()
    OWN_IMAGE = auto()
    OWN_IMAGE_AMONG_PROCESSES = auto()
    """Such a fleet's hosts need no engine. In any other, a host without one is only unfit."""
    DEFAULT_IMAGE = auto()


@dataclass(frozen=True, slots=True)
class Claim:
    """So many blocks, from any of these kinds of a shape."""

    kinds: tuple[int, ...]
    count: int
    unit: str

    def found(self, available: Sequence[int]) -> int:
        return sum(map(available.__getitem__, self.kinds))

    def blocks_of(self, shape: Shape | None) -> list[int]:
        """All that it could be met from."""
        assert shape is not None
        return [block for kind in self.kinds for block in shape.kinds[kind].numbers]


@dataclass(frozen=True, slots=True)
class Fits:
    claims: tuple[Claim, ...]

    def soonest(self, available: Sequence[Sequence[int]], start: int) -> int:
        """The first horizon from `start` on with enough blocks. By the last there always are."""
        horizon = start
        for claim in self.claims:
            while claim.found(available[horizon]) < claim.count:
                horizon += 1
        return horizon


class Room:
    """What is left of one host, as replicas are packed onto it."""

    def __init__(self, available: Sequence[int]) -> None:
        self._blocks = list(available)
        self._ports: set[int] = set()

    def take(self, fits: Fits, port: int | None) -> bool:
        if port in self._ports or any(c.found(self._blocks) < c.count for c in fits.claims):
            return False
        for claim in fits.claims:
            owed = claim.count
            for kind in claim.kinds:
                given = min(owed, self._blocks[kind])
                self._blocks[kind] -= given
                owed -= given
        if port:
            self._ports.add(port)
        return True


@dataclass(frozen=True, slots=True)
class Mismatch:
    field: str
    wanted: str
    found: str
    is_excess: bool = False
    """The machine has more than the upper end of what was asked."""


@dataclass(frozen=True, slots=True)
class Misfits:
    mismatches: tuple[Mismatch, ...]

    def in_words(self) -> str:
        if self == NOT_SELECTED:
            return "not among its `instances`"
        return "; ".join(f"asks for {m.field} {m.wanted}, has {m.found}" for m in self.mismatches)


NOT_SELECTED = Misfits((Mismatch("instances", "", ""),))


def filtered_out(listing: Listing, filters: Filters) -> Misfits | None:
    mismatches = [
        Mismatch(field, ", ".join(accepted) or "none", names[0] or "none")
        for field, accepted, names in (
            # The stock client knows no `local`, so it asks for this machine as `remote`.
            ("backends", filters.backends, _backend_names(listing.backend)),
            ("regions", filters.regions, [listing.region]),
            ("availability_zones", filters.availability_zones, [listing.zone]),
            ("instance_types", filters.instance_types, [listing.instance_type]),
        )
        if accepted is not None and not {n.lower() for n in accepted} & {n.lower() for n in names}
    ]
    if filters.is_spot not in (None, listing.is_spot):
        found, wanted = ("spot", "on-demand") if listing.is_spot else ("on-demand", "spot")
        mismatches.append(Mismatch("spot_policy", wanted, found))
    if filters.reservation not in (None, listing.reservation):
        mismatches.append(
            Mismatch("reservation", str(filters.reservation), listing.reservation or "none")
        )
    price = listing.price_microdollars / 1e6
    if filters.max_price is not None and price > filters.max_price:
        mismatches.append(Mismatch("max_price", f"${filters.max_price:g}", f"${price:g}"))
    return Misfits(tuple(mismatches)) if mismatches else None


def out_of_reach(listing: Listing, site: Site | None) -> Misfits | None:
    """Of the run's volumes."""
    if site in (None, (listing.backend, listing.region, listing.zone)):
        return None
    where = site and (site.zone or f"{site.backend} {site.region}".strip())
    return Misfits((Mismatch("volumes", f"in {where}", "no way to them"),))


def _backend_names(backend: str) -> list[str]:
    return [backend, "remote"] if backend == "local" else [backend]


@lru_cache(maxsize=4096)
def fit(shape: Shape, resources: Resources, runtime: Runtime, *, whole: bool) -> Fits | Misfits:
    """The fewest blocks that satisfy the job, or with `whole`, all of them."""
    by_size = (
        _fit_per_device(shape, resources)
        if shape.per_device
        else _fit_equal(shape, resources, whole)
    )
    mismatches = tuple(_runtime_mismatches(shape, resources, runtime))
    if isinstance(by_size, Misfits):
        mismatches += by_size.mismatches
    return Misfits(mismatches) if mismatches else by_size


def _runtime_mismatches(shape: Shape, resources: Resources, runtime: Runtime) -> Iterator[Mismatch]:
    if shape.engine_fault and runtime is Runtime.OWN_IMAGE_AMONG_PROCESSES:
        yield Mismatch("a container", "engine", f"none ({shape.engine_fault.rstrip('.')})")
    if runtime is Runtime.DEFAULT_IMAGE:
        vendors = {gpu.vendor for kind in shape.kinds for gpu in kind.gpus} - {"nvidia"}
        if shape.arch != "x86" or (vendors and resources.wants_gpus):
            found = shape.arch if shape.arch != "x86" else min(vendors)
            yield Mismatch("the default image,", "which is for x86 and nvidia", found)


def _fit_equal(shape: Shape, resources: Resources, whole: bool) -> Fits | Misfits:
    total = len(shape.blocks)
    nearest: tuple[Mismatch, ...] | None = None
    for count in range(total if whole else 1, total + 1):
        mismatches = tuple(_share_mismatches(shape, shape.share(range(count)), resources))
        if not mismatches:
            return Fits((Claim((0,), count, "block"),))
        if nearest is None or len(mismatches) <= len(nearest):
            nearest = mismatches
    assert nearest is not None
    return Misfits(nearest)


def _share_mismatches(shape: Shape, share: Share, resources: Resources) -> Iterator[Mismatch]:
    yield from _arch_mismatch(shape, resources)
    amounts = [
        ("cpu", resources.cpu.count, share.cpus, str(share.cpus)),
        ("memory", resources.memory, share.memory_bytes / GIB, gigabytes(share.memory_bytes)),
    ]
    if resources.disk and not disk_satisfies(share.disk_bytes, resources):
        disk_gb = share.disk_bytes / GIB
        amounts.append(("disk", resources.disk.size, disk_gb, gigabytes(share.disk_bytes)))
    for field, wanted, amount, found in amounts:
        if isinstance(wanted, Range) and amount not in wanted:
            yield Mismatch(field, str(wanted), found, is_excess=amount > (wanted.min or 0))
    if resources.gpu and not gpus_satisfy(share.gpus, resources.gpu):
        is_excess = gpus_satisfy(share.gpus[: resources.gpu.count.max], resources.gpu)
        yield replace(_gpu_mismatch(shape, share.gpus, resources.gpu), is_excess=is_excess)


def _fit_per_device(shape: Shape, resources: Resources) -> Fits | Misfits:
    """A job is given just what it asks for here, so only the lower ends can rule it out."""
    whole = shape.share(shape.blocks)
    cpus = _stated_minimum(resources.cpu.count, _DEFAULTS.cpu.count)
    memory_bytes = _stated_minimum(resources.memory, _DEFAULTS.memory) * GIB
    mismatches = list(_arch_mismatch(shape, resources))
    if cpus > whole.cpus:
        mismatches.append(Mismatch("cpu", str(resources.cpu.count), str(whole.cpus)))
    if memory_bytes > whole.memory_bytes:
        mismatches.append(Mismatch("memory", str(resources.memory), gigabytes(whole.memory_bytes)))
    if resources.disk != _DEFAULTS.disk and resources.disk:
        size = resources.disk.size
        if (size.min or 0) * GIB > whole.disk_bytes:
            mismatches.append(Mismatch("disk", str(size), gigabytes(whole.disk_bytes)))

    cores = max(1, int(cpus), math.ceil(memory_bytes / shape.kinds[0].memory_bytes))
    claims = [Claim((0,), cores, "core")]
    if resources.gpu:
        gpus = _claim_gpus(shape, resources.gpu)
        if gpus is None:
            mismatches.append(_gpu_mismatch(shape, whole.gpus, resources.gpu))
        elif gpus.count:
            claims.append(gpus)
    return Misfits(tuple(mismatches)) if mismatches else Fits(tuple(claims))


def _stated_minimum(asked: Range[int] | Range[float], default: Range[int] | Range[float]) -> float:
    """The format's defaults describe a cloud machine, and are no wish of the user's."""
    return 0 if asked == default else asked.min or 0


def _claim_gpus(shape: Shape, wanted: Gpu) -> Claim | None:
    kinds = {
        index: kind
        for index, kind in enumerate(shape.kinds)
        if kind.gpus and _model_matches(kind.gpus[0], wanted)
    }
    # Smallest first, so that `total_memory` holds whichever of the cards are free.
    models = [kind.gpus[0] for kind in kinds.values() for _ in kind.numbers]
    models.sort(key=lambda model: model.memory_bytes)
    for count in range(len(models) + 1):
        if gpus_satisfy(models[:count], wanted):
            return Claim(tuple(kinds), count, "GPU")
    return None


def disk_satisfies(disk_bytes: int, resources: Resources) -> bool:
    """To the nearest byte: a disk that is ordered as 1.2TB has no fraction of one."""
    if resources.disk is None:
        return True
    size = resources.disk.size
    is_enough = disk_bytes >= round((size.min or 0) * GIB)
    return is_enough and (size.max is None or disk_bytes <= round(size.max * GIB))


def gpus_satisfy(models: Sequence[GpuModel], wanted: Gpu) -> bool:
    total_gb = sum(model.memory_bytes for model in models) / GIB
    return (
        len(models) in wanted.count
        and all(_model_matches(model, wanted) for model in models)
        and (wanted.total_memory is None or total_gb in wanted.total_memory)
    )


def _model_matches(model: GpuModel, wanted: Gpu) -> bool:
    capability = catalog.compute_capability(model.name) or (0, 0)
    return (
        wanted.vendor in (None, model.vendor)
        and (not wanted.name or model.name.lower() in (name.lower() for name in wanted.name))
        and (wanted.memory is None or model.memory_bytes / GIB in wanted.memory)
        and (wanted.compute_capability is None or capability >= wanted.compute_capability)
    )


def _arch_mismatch(shape: Shape, resources: Resources) -> Iterator[Mismatch]:
    if resources.cpu.arch not in (None, shape.arch):
        yield Mismatch("cpu", str(resources.cpu.arch), shape.arch)


def _gpu_mismatch(shape: Shape, models: Sequence[GpuModel], wanted: Gpu) -> Mismatch:
    found = f"unknown GPUs ({shape.gpu_fault})" if shape.gpu_fault else cards(models) or "no GPU"
    return Mismatch("gpu", str(wanted), found)
