"""What a job asks of a cluster, and which nodes could ever give it that."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

from moorage.model.cluster import Amounts, Demand, NodeGpu, NodeShape
from moorage.model.hardware import GIB, MIB
from moorage.model.units import cards, gigabytes
from moorage.placement.fit import Misfits, Mismatch, gpus_satisfy
from moorage.spec import gpus as catalog
from moorage.spec.ranges import Range
from moorage.spec.resources import Gpu, Resources

R = TypeVar("R", Range[int], Range[float])


class _Disjoint(Exception):
    def __init__(self, field: str, of_run: object, of_fleet: object) -> None:
        self.mismatch = Mismatch(field, str(of_run), f"a bound of {of_fleet}")


@lru_cache(maxsize=1024)
def within_fleet(run: Resources, fleet: Resources | None) -> Resources | Misfits:
    """What both the run and the fleet's `resources` allow."""
    if fleet is None:
        return run
    try:
        count = _overlap("cpu", run.cpu.count, fleet.cpu.count)
        arch = _agreed("cpu", run.cpu.arch, fleet.cpu.arch)
        disk = run.disk or fleet.disk
        if run.disk and fleet.disk:
            size = _overlap("disk", run.disk.size, fleet.disk.size)
            disk = run.disk.model_copy(update={"size": size})
        gpu = _both_gpus(run.gpu, fleet.gpu) if run.gpu and fleet.gpu else run.gpu or fleet.gpu
        memory = _overlap("memory", run.memory, fleet.memory)
    except _Disjoint as disjoint:
        return Misfits((disjoint.mismatch,))
    cpu = run.cpu.model_copy(update={"count": count, "arch": arch})
    return run.model_copy(update={"cpu": cpu, "memory": memory, "disk": disk, "gpu": gpu})


def _both_gpus(run: Gpu, fleet: Gpu) -> Gpu:
    names = run.name or fleet.name
    if run.name and fleet.name:
        allowed = {name.lower() for name in fleet.name}
        if not (names := tuple(name for name in run.name if name.lower() in allowed)):
            raise _Disjoint("gpu", run, fleet)
    capabilities = filter(None, (run.compute_capability, fleet.compute_capability))
    fields = {
        "name": names,
        "vendor": _agreed("gpu", run.vendor, fleet.vendor),
        "compute_capability": max(capabilities, default=None),
    }
    for field in ("count", "memory", "total_memory"):
        ours, theirs = getattr(run, field), getattr(fleet, field)
        fields[field] = (
            _overlap(f"gpu {field}", ours, theirs) if ours and theirs else ours or theirs
        )
    return run.model_copy(update=fields)


def _overlap(field: str, run: R, fleet: R) -> R:
    low = max((end for end in (run.min, fleet.min) if end is not None), default=None)
    high = min((end for end in (run.max, fleet.max) if end is not None), default=None)
    if low is not None and high is not None and low > high:
        raise _Disjoint(field, run, fleet)
    return run.model_copy(update={"min": low, "max": high})


def _agreed(field: str, run: str | None, fleet: str | None) -> str | None:
    if run and fleet and run != fleet:
        raise _Disjoint(field, run, fleet)
    return run or fleet


@lru_cache(maxsize=1024)
def demand_for(resources: Resources, *, in_default_image: bool) -> Demand:
    """Lower ends are requests and upper ends limits. Only GPUs can't have both."""
    cpu, memory, wanted = resources.cpu.count, resources.memory, resources.gpu
    disk = resources.disk.size if resources.disk else None
    vendors = (catalog.vendor_of(name) for name in (wanted and wanted.name) or ())
    return Demand(
        least=Amounts(
            cpu_millis=(cpu.min or 0) * 1000,
            memory_bytes=_bytes(memory.min) or 0,
            disk_bytes=_bytes(disk.min if disk else None) or 0,
            gpus=(wanted.count.min or 0) if wanted else 0,
            jobs=1,
        ),
        most_cpu_millis=cpu.max and cpu.max * 1000,
        most_memory_bytes=_bytes(memory.max),
        most_disk_bytes=_bytes(disk.max if disk else None),
        arch=resources.cpu.arch or ("x86" if in_default_image else None),
        gpu_vendor=(wanted.vendor if wanted else None) or next(filter(None, vendors), "nvidia"),
    )


def _bytes(size_gb: float | None) -> int | None:
    """In whole MiB, rounded up."""
    return None if size_gb is None else math.ceil(size_gb * GIB / MIB) * MIB


def is_choosy(wanted: Gpu | None) -> bool:
    """Whether it matters which model a job gets."""
    return bool(
        wanted
        and wanted.count.min
        and (wanted.name or wanted.memory or wanted.total_memory or wanted.compute_capability)
    )


def gpu_suits(gpu: NodeGpu | None, demand: Demand, wanted: Gpu | None) -> bool:
    """A slice suits only a job that names it."""
    if gpu is None or wanted is None or gpu.model.vendor != demand.gpu_vendor:
        return False
    may_be_this = bool(wanted.name) or not gpu.is_slice
    return may_be_this and gpus_satisfy([gpu.model] * min(demand.least.gpus, 1024), wanted)


@lru_cache(maxsize=4096)
def misfits_on(shape: NodeShape, resources: Resources, demand: Demand) -> Misfits | None:
    mismatches = tuple(_mismatches(shape, resources, demand))
    return Misfits(mismatches) if mismatches else None


def _mismatches(shape: NodeShape, resources: Resources, demand: Demand) -> Iterator[Mismatch]:
    has, least = shape.capacity, demand.least
    if demand.arch not in (None, shape.arch):
        yield Mismatch("cpu", str(demand.arch), shape.arch)
    if has.cpu_millis < least.cpu_millis:
        yield Mismatch("cpu", str(resources.cpu.count), f"{has.cpu_millis / 1000:g}")
    if has.memory_bytes < least.memory_bytes:
        yield Mismatch("memory", str(resources.memory), gigabytes(has.memory_bytes))
    if resources.disk and 0 < has.disk_bytes < least.disk_bytes:
        yield Mismatch("disk", str(resources.disk.size), gigabytes(has.disk_bytes))
    if least.gpus and (has.gpus < least.gpus or not gpu_suits(shape.gpu, demand, resources.gpu)):
        found = cards([shape.gpu.model] * has.gpus) if shape.gpu else ""
        is_summed = resources.gpu is not None and resources.gpu.total_memory is not None
        given = f", of which a job gets just {least.gpus}" * is_summed
        yield Mismatch("gpu", str(resources.gpu), found + given if found else "no GPU")
