"""Offers, summed up by GPU model."""

from typing import NotRequired

from typing_extensions import TypedDict


class Span(TypedDict):
    min: float
    max: float


class Group(TypedDict):
    availability: list[str]
    spot: list[str]
    count: Span
    price: Span
    backends: NotRequired[list[str]]
    backend: NotRequired[str]
    regions: NotRequired[list[str]]
    region: NotRequired[str]


class GpuGroup(Group):
    """Its `price` is for one GPU."""

    name: str
    memory_mib: int
    vendor: str
    offer_price: Span


class CpuGroup(Group):
    cpu_arch: list[str]
    memory_mib: Span


class GpuListing(TypedDict):
    gpus: list[GpuGroup]
    cpus: list[CpuGroup] | None
    """Only when no GPU was asked for."""
