"""What a run asks of placement."""

from dataclasses import dataclass

from moorage.model.job import jobs_of
from moorage.model.run_spec import RunSpec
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
    jobs: tuple[Resources, ...]
    """What each job needs, by job number. Several jobs take a whole instance each."""
    filters: Filters = Filters()
    fleets: tuple[str, ...] | None = None
    by_admin: bool = True
    waits: bool = False
    """It waits for room even in a fleet that has no queue."""

    @property
    def is_gang(self) -> bool:
        return len(self.jobs) > 1


def request_for(spec: RunSpec, project_id: str, *, by_admin: bool, waits: bool) -> Request:
    configuration = spec.configuration
    fleets = configuration.fleets
    return Request(
        project_id=project_id,
        jobs=tuple(job.resources for job in jobs_of(spec)),
        filters=Filters(
            backends=configuration.backends,
            regions=configuration.regions,
            availability_zones=configuration.availability_zones,
            instance_types=configuration.instance_types,
            spot_only=configuration.spot_policy == "spot",
            max_price=configuration.max_price,
        ),
        fleets=None if fleets is None else tuple(fleet.name for fleet in fleets),
        by_admin=by_admin,
        waits=waits,
    )
