"""Fleets and their instances."""

from typing import Any, Literal

from typing_extensions import TypedDict

from moorage.wire.offers import InstanceType, Offer

FleetSpec = dict[str, Any]


class GpuDriver(TypedDict):
    vendor: str
    version: str


class Instance(TypedDict):
    id: str
    project_name: str
    name: str
    instance_num: int
    fleet_id: str
    fleet_name: str
    status: str
    status_message: str | None
    """Ours: why it takes no jobs, if it takes none."""
    created: str
    backend: str
    region: str
    availability_zone: str | None
    termination_reason: str | None
    price: float
    hostname: str
    instance_type: InstanceType | None
    gpu_driver: GpuDriver | None
    unreachable: bool
    health_status: str
    total_blocks: int | None
    busy_blocks: int
    internal_ip: str | None
    """Ours: where the other nodes of a task reach it."""
    drained: bool
    """Ours."""
    runs: list[str]
    """Ours: the runs that hold blocks."""


class Fleet(TypedDict):
    id: str
    name: str
    project_name: str
    spec: FleetSpec
    created_at: str
    status: str
    status_message: str | None
    instances: list[Instance]


class FleetPlan(TypedDict):
    project_name: str
    user: str
    spec: FleetSpec
    effective_spec: FleetSpec
    current_resource: Fleet | None
    offers: list[Offer]
    total_offers: int
    max_offer_price: float | None
    action: Literal["create", "update"]
    changes: list[str]
    """Ours: what an update would do, in words."""
    notes: list[str]
    """Ours: what else would follow."""
