"""What a run asks of placement."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from moorage.model.fitness import cluster_address
from moorage.model.fleet import Fleet, Instance
from moorage.model.job import Job, container_fields, jobs_of
from moorage.model.refusal import Refusal
from moorage.model.replicas import fixed_port
from moorage.model.run_spec import RunSpec
from moorage.model.volume import Site
from moorage.spec.profiles import OfferFields
from moorage.spec.references import (
    InstanceByHostname,
    InstanceByName,
    InstanceInFleet,
    InstanceSelector,
)
from moorage.spec.resources import Resources
from moorage.spec.runs import BaseRun
from moorage.spec.service import Service


@dataclass(frozen=True, slots=True)
class Filters:
    """Which instances a run accepts, whatever their size. None accepts all."""

    backends: tuple[str, ...] | None = None
    regions: tuple[str, ...] | None = None
    availability_zones: tuple[str, ...] | None = None
    instance_types: tuple[str, ...] | None = None
    is_spot: bool | None = None
    reservation: str | None = None
    max_price: float | None = None


@dataclass(frozen=True)
class Need:
    """What one kind of job asks of the place where it runs."""

    resources: Resources
    filters: Filters = Filters()
    has_image: bool = False

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.resources, self.filters, self.has_image))

    @property
    def least_gpus(self) -> int:
        return (self.resources.gpu.count.min or 0) if self.resources.gpu else 0


@dataclass(frozen=True, slots=True)
class Excess:
    """A run would take its user past a fleet's `max_gpus_per_user`."""

    fleet_id: str
    gpus: int
    held: int
    awaited: int
    """By the user's runs that are ahead of it."""
    most: int
    is_for_good: bool
    """Also if the user held nothing."""


@dataclass(frozen=True, slots=True)
class Request:
    """Runs with equal requests are interchangeable, so the queue groups them."""

    project_id: str
    kinds: tuple[Need, ...]
    """The different things that its jobs need."""
    jobs: tuple[int, ...]
    """The kind of each job, in order."""
    are_replicas: bool = False
    """They may share an instance. Several nodes of a task take a whole one each."""
    port: int | None = None
    """What each must have to itself on its host, if it runs as a plain process."""
    is_later_replica: bool = False
    fleets: tuple[str, ...] | None = None
    instances: tuple[InstanceSelector, ...] | None = None
    refusals: tuple[Refusal, ...] = ()
    turned_down: tuple[Refusal, ...] = ()
    excesses: tuple[Excess, ...] = ()
    container_fields: tuple[str, ...] = ()
    """Without an image, these rule out fleets that would run it as a plain process."""
    used_fields: tuple[str, ...] = ()
    """Those of its containers, with or without an image. A cluster may lack some."""
    host_fields: tuple[str, ...] = ()
    """These rule out clusters."""
    cleared_nodes: tuple[str, ...] = ()
    """Of a cluster, on which it has preempted jobs. It takes no others."""
    may_launch: bool = True
    volume_site: Site | None = None
    disks: tuple[str, ...] = ()
    """The names of the volumes that it must have to itself."""
    by_admin: bool = True
    predates_fleets: bool = False
    """It was submitted when this machine was the only fleet, and so was meant for it."""
    waits: bool = False
    """It waits for room even in a fleet that has no queue."""

    @property
    def is_gang(self) -> bool:
        return len(self.jobs) > 1 and not self.are_replicas

    @property
    def unit(self) -> str:
        return "replica" if self.are_replicas else "node"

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


def request_for(
    spec: RunSpec, project_id: str, *, by_admin: bool, jobs: Sequence[Job] | None = None
) -> Request:
    """For those of its jobs that it starts with, unless others are given."""
    configuration, jobs = spec.configuration, jobs or jobs_of(spec)
    fleets = configuration.fleets
    kinds: dict[Need, int] = {}
    numbers = tuple(kinds.setdefault(_need_of(job), len(kinds)) for job in jobs)
    variants = {job.group: job.configuration for job in jobs}.values()
    bare = (each for each in variants if not each.has_image)
    only_on_hosts = {
        "instances": configuration.instances,
        "creation_policy": configuration.creation_policy == "reuse",
        "utilization_policy": configuration.utilization_policy,
    }
    return Request(
        project_id=project_id,
        kinds=tuple(kinds),
        jobs=numbers,
        are_replicas=isinstance(configuration, Service),
        port=fixed_port(configuration) if isinstance(configuration, Service) else None,
        host_fields=tuple(field for field, value in only_on_hosts.items() if value),
        may_launch=not configuration.instances and configuration.creation_policy != "reuse",
        fleets=None if fleets is None else tuple(fleet.name for fleet in fleets),
        instances=configuration.instances,
        container_fields=tuple(
            dict.fromkeys(field for each in bare for field in container_fields(each))
        ),
        used_fields=tuple(dict.fromkeys(field for each in variants for field in used_fields(each))),
        by_admin=by_admin,
    )


def used_fields(run: BaseRun) -> tuple[str, ...]:
    return (*container_fields(run), *["docker"] * bool(run.docker))


def _need_of(job: Job) -> Need:
    return _shared(Need(job.resources, filters_of(job.configuration), job.configuration.has_image))


@lru_cache(maxsize=4096)
def _shared(need: Need) -> Need:
    """Every cycle compares requests, and one object is seen at once to equal itself."""
    return need


def filters_of(configuration: OfferFields) -> Filters:
    policy = configuration.spot_policy
    return Filters(
        backends=configuration.backends,
        regions=configuration.regions,
        availability_zones=configuration.availability_zones,
        instance_types=configuration.instance_types,
        is_spot=None if policy == "auto" else policy == "spot",
        reservation=configuration.reservation,
        max_price=configuration.max_price,
    )
