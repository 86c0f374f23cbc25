"""Where and how long work runs: fields that a file sets itself or takes from `profiles.yml`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field

from moorage.spec.base import Model, Root, repeats
from moorage.spec.document import read_document
from moorage.spec.errors import Problem, SpecError, did_you_mean, show
from moorage.spec.references import InstanceSelector, Reference
from moorage.spec.scalars import (
    Count,
    Duration,
    IdleLimit,
    NotAFlag,
    Percentage,
    PositiveNumber,
    Tags,
    TimeLimit,
    as_flag,
    at_least,
    read_with,
)
from moorage.spec.schedule import Schedule

Backend = Literal[
    "amddevcloud", "aws", "azure", "cloudrift", "crusoe", "cudo", "datacrunch", "daytona",
    "digitalocean", "dstack", "gcp", "hotaisle", "jarvislabs", "kubernetes", "lambda", "lium",
    "nebius", "oci", "remote", "runpod", "seeweb", "slurm", "tensordock", "vastai", "verda",
    "vultr",
]  # fmt: skip
SpotPolicy = Literal["spot", "on-demand", "auto"]
RetryEvent = Literal["no-capacity", "interruption", "error"]


class Retry(Model):
    """When to submit again. Shorthand: `true` for the defaults, `false` for never."""

    written_as = "true, false or a mapping"

    on_events: Annotated[tuple[RetryEvent, ...], Field(min_length=1)] | None = None
    """All three if unset."""
    duration: Duration | None = None
    """How long to keep trying: from submission for `no-capacity`, else from the latest event.
    1h if unset."""


class UtilizationPolicy(Model):
    """Stops a run that leaves a GPU idle."""

    min_gpu_utilization: Percentage
    """The percentage below which a GPU counts as idle."""
    time_window: Annotated[Duration, at_least(300, "5m")]
    """How long any one GPU may stay idle, from 5m to 1h."""


class VastAiOptions(Model):
    """Options for the `vastai` backend, which Moorage lacks."""

    type: Literal["vastai"] = "vastai"
    """The backend."""
    offer_order: Literal["score", "price"] | None = None
    """How offers are ranked. By `score` if unset."""
    min_reliability: Annotated[float, Field(ge=0, le=1), NotAFlag] | None = None
    """The lowest reliability, from 0 to 1. 0.9 if unset."""
    min_score: Count | None = None
    """The lowest score."""


def _retry(value: object) -> bool | Retry:
    flag = as_flag(value)
    return Retry.model_validate(value) if flag is None else flag


class OfferFields(Root):
    """The profile fields that fleets have too. Each is None when unset."""

    backends: tuple[Backend, ...] | None = None
    """Use only these backends. SSH hosts are `remote`."""
    regions: tuple[str, ...] | None = None
    """Use only these regions, ignoring case."""
    availability_zones: tuple[str, ...] | None = None
    """Use only these zones, ignoring case."""
    instance_types: tuple[str, ...] | None = None
    """Use only these instance types, ignoring case."""
    reservation: str | None = None
    """A cloud capacity reservation to use."""
    spot_policy: SpotPolicy | None = None
    """`auto` takes either kind of instance. `on-demand` if unset."""
    max_price: PositiveNumber | None = None
    """The most dollars per instance-hour."""
    retry: Annotated[Retry | bool, read_with(_retry, Retry | bool)] | None = None
    """When to submit again. Never if unset."""
    idle_duration: IdleLimit = None
    """How long a created instance may stay idle. If unset, 5m for a run and 3d for a fleet."""
    tags: Tags | None = None
    """Tags for what is created in a backend."""
    backend_options: tuple[VastAiOptions, ...] | None = None
    """Options for particular backends, one entry each. Moorage refuses it."""

    def conflicts(self) -> Iterator[Problem]:
        for index in repeats([options.type for options in self.backend_options or ()]):
            yield Problem(("backend_options", index), "this backend already has an entry")

    def inherit(self, profile: "Profile") -> Self:
        """Fill each unset field from the profile."""
        unset = (name for name, value in self if value is None)
        shared = ProfileFields.model_fields.keys() & unset
        return self.model_copy(update={name: getattr(profile, name) for name in shared})


class ProfileFields(OfferFields):
    """What a run can take from a profile. Each field is None when unset."""

    fleets: tuple[Reference, ...] | None = None
    """Use only these fleets."""
    instances: Annotated[tuple[InstanceSelector, ...], Field(min_length=1)] | None = None
    """Use only these existing instances."""
    creation_policy: Literal["reuse", "reuse-or-create"] | None = None
    """`reuse` never creates an instance. `reuse-or-create` if unset."""
    max_duration: TimeLimit = None
    """The longest a job may run, not counting provisioning and pulling. `off` if unset."""
    stop_duration: TimeLimit = None
    """How long a job has to exit before it is killed. 5m if unset."""
    utilization_policy: UtilizationPolicy | None = None
    """Stop the run if a GPU stays idle."""
    startup_order: Literal["any", "master-first", "workers-first"] | None = None
    """The order in which a task's nodes start. `any` if unset."""
    stop_criteria: Literal["all-done", "master-done"] | None = None
    """When a task of several nodes is finished. `all-done` if unset."""
    schedule: Schedule | None = None
    """Start at these times."""


class Profile(ProfileFields):
    """An entry of `profiles.yml`."""

    hints = {"resources": "Resources belong in the run's own file."}

    name: str = ""
    """What `--profile` selects it by."""
    default: bool = False
    """Use it when no profile is named."""


class ProfilesFile(Root):
    profiles: tuple[Profile, ...]


Configured = TypeVar("Configured", bound=OfferFields)


def with_profile(configuration: Configured, profile: Profile | None) -> Configured:
    """Apply a profile. The file wins field by field, and lists are not merged."""
    return configuration if profile is None else configuration.inherit(profile)


def find_profile(name: str | None, folders: Sequence[Path]) -> Profile | None:
    """Return the first profile of that name or, without a name, the first default one."""
    names = []
    for folder in folders:
        for profile in _profiles_in(folder):
            if profile.default if name is None else profile.name == name:
                return profile
            names.append(profile.name)
    if name is None:
        return None
    message = f"no profile is named {show(name)}.{did_you_mean(name, names)}"
    raise SpecError([Problem((), message)])


def _profiles_in(folder: Path) -> tuple[Profile, ...]:
    for path in (folder / "profiles.yml", folder / "profiles.yaml"):
        if path.exists():
            document = read_document(str(path))
            return () if document.data is None else document.parse(ProfilesFile).profiles
    return ()
