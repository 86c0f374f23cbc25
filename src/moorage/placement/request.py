"""What a run asks of placement."""

from dataclasses import dataclass

from moorage.model.fitness import cluster_address
from moorage.model.fleet import Fleet, Instance
from moorage.model.job import container_fields, jobs_of
from moorage.model.run import Refusal
from moorage.model.run_spec import RunSpec
from moorage.spec.profiles import OfferFields
from moorage.spec.references import (
    InstanceByHostname,
    InstanceByName,
    InstanceInFleet,
    InstanceSelector,
)
from moorage.spec.resources import Resources


@dataclass(frozen=True, slots=True)
class Filters:
    """Which instances a run accepts, whatever their size. None accepts all."""

    backends: tuple[str, ...] | None = None
    regions: tuple[str, ...] | None = None
    availability_zones: tuple[str, ...] | None = None
    instance_types: tuple[str, ...] | None = None
    spot_only: bool = False
    max_price: float | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """Runs with equal requests are interchangeable, so the queue groups them."""

    project_id: str
    kinds: tuple[Resources, ...]
    """The different things that its jobs need."""
    jobs: tuple[int, ...]
    """The kind of each job, by job number. Several jobs take a whole instance each."""
    filters: Filters = Filters()
    fleets: tuple[str, ...] | None = None
    instances: tuple[InstanceSelector, ...] | None = None
    refusals: tuple[Refusal, ...] = ()
    has_image: bool = False
    container_fields: tuple[str, ...] = ()
    """Without an image, these rule out fleets that would run it as a plain process."""
    host_fields: tuple[str, ...] = ()
    """These rule out clusters."""
    volume_region: str | None = None
    """The cluster that its volumes are in."""
    by_admin: bool = True
    predates_fleets: bool = False
    """It was submitted when this machine was the only fleet, and so was meant for it."""
    waits: bool = False
    """It waits for room even in a fleet that has no queue."""

    @property
    def is_gang(self) -> bool:
        return len(self.jobs) > 1

    def selects(self, instance: Instance, fleet: Fleet) -> bool:
        return self.instances is None or any(
            is_selected(selector, instance, fleet) for selector in self.instances
        )


def is_selected(selector: InstanceSelector, instance: Instance, fleet: Fleet) -> bool:
    match selector:
        case InstanceByName():
            return selector.name == instance.name
        case InstanceByHostname():
            return selector.hostname in (instance.hostname, cluster_address(instance, fleet))
        case InstanceInFleet():
            return (selector.fleet.name, selector.instance) == (fleet.name, instance.num)


def request_for(spec: RunSpec, project_id: str, *, by_admin: bool) -> Request:
    configuration = spec.configuration
    fleets = configuration.fleets
    kinds: dict[Resources, int] = {}
    jobs = tuple(kinds.setdefault(job.resources, len(kinds)) for job in jobs_of(spec))
    only_on_hosts = {
        "instances": configuration.instances,
        "creation_policy": configuration.creation_policy == "reuse",
        "utilization_policy": configuration.utilization_policy,
    }
    return Request(
        project_id=project_id,
        kinds=tuple(kinds),
        jobs=jobs,
        filters=filters_of(configuration),
        host_fields=tuple(field for field, value in only_on_hosts.items() if value),
        fleets=None if fleets is None else tuple(fleet.name for fleet in fleets),
        instances=configuration.instances,
        has_image=configuration.has_image,
        container_fields=() if configuration.has_image else container_fields(configuration),
        by_admin=by_admin,
    )


def filters_of(configuration: OfferFields) -> Filters:
    return Filters(
        backends=configuration.backends,
        regions=configuration.regions,
        availability_zones=configuration.availability_zones,
        instance_types=configuration.instance_types,
        spot_only=configuration.spot_policy == "spot",
        max_price=configuration.max_price,
    )
