"""`type: service`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from moorage.spec.base import Model, exclusive, repeats
from moorage.spec.errors import Problem
from moorage.spec.ports import Port
from moorage.spec.profiles import Profile, SpotPolicy
from moorage.spec.ranges import CountRange
from moorage.spec.references import GatewayChoice
from moorage.spec.runs import (
    BaseRun,
    Group,
    PythonVersion,
    image_conflicts,
    name_groups,
    repeated_group_names,
)
from moorage.spec.scalars import as_flag, is_word, read_with
from moorage.spec.serving import Probe, RateLimit, Scaling, ServedModel
from moorage.spec.validation import expected

_DEFAULT_LOCAL_PORT = 80
_ONE_LEVEL_ONLY = ("image", "python", "nvcc", "docker", "privileged", "spot_policy", "reservation")
_RIVAL_IMAGE_SOURCES = {
    "image": ("python", "nvcc", "docker"),
    "docker": ("image", "python", "nvcc"),
    "python": ("image", "docker"),
    "nvcc": ("image", "docker"),
}


def _replicas(replicas: CountRange) -> CountRange:
    if replicas.max is None:
        raise ValueError(f"needs an upper end, such as {replicas.min}..{(replicas.min or 2) * 2}")
    return CountRange(min=replicas.min or 0, max=replicas.max)


def _port(value: object) -> object:
    if is_word(value) and str(value).isdecimal():
        return f"{_DEFAULT_LOCAL_PORT}:{value}"
    return value


def _https(value: object) -> object:
    flag = as_flag(value)
    if flag is None and value != "auto":
        raise ValueError(expected("true, false or auto", value))
    return value if flag is None else flag


def _router_type(value: object) -> object:
    # dstack's client still sends the router's former name.
    return "smg" if value == "sglang" else value


def _scaling_conflicts(replicas: CountRange | None, scaling: Scaling | None) -> Iterator[Problem]:
    if replicas is None:
        return
    if replicas.min != replicas.max and scaling is None:
        yield Problem(("replicas",), 'a range needs "scaling"')
    if replicas.min == replicas.max and scaling is not None:
        yield Problem(("scaling",), 'needs "replicas" to be a range, such as 1..4')


Replicas = Annotated[CountRange, AfterValidator(_replicas)]
_RouterType = Literal["smg", "dynamo"]


class Router(Model):
    """Makes a group take the requests and pass them to the others. Moorage refuses it."""

    type: Annotated[_RouterType, read_with(_router_type, _RouterType | Literal["sglang"])] = "smg"
    """The router that the group runs. `sglang` is the former name of `smg`."""


class ReplicaGroup(Group):
    """Identical replicas within a service whose replicas differ.

    The fields from `image` to `reservation` go here or at the top level, not both.
    """

    hints = {"count": 'It is another name for "replicas"; keep one of the two.'}

    replicas: Replicas
    """How many; required. A range needs `scaling`. Also spelt `count`."""
    scaling: Scaling | None = None
    """How to choose a number within `replicas`."""
    image: str | None = None
    """The container image."""
    python: PythonVersion | None = None
    """The Python version of the default image."""
    nvcc: bool | None = None
    """Use the default image that has the CUDA compiler."""
    docker: bool | None = None
    """Run Docker inside the job."""
    privileged: bool | None = None
    """Run a privileged container."""
    spot_policy: SpotPolicy | None = None
    """`auto` takes either kind of instance."""
    reservation: str | None = None
    """A cloud capacity reservation to use."""
    router: Router | None = None
    """On one group at most, which has exactly one replica. Moorage refuses it."""

    @classmethod
    def aliases(cls, fields: Mapping[str, Any]) -> Mapping[str, str]:
        return {"count": "replicas"} if "count" in fields and "replicas" not in fields else {}

    def conflicts(self) -> Iterator[Problem]:
        yield from image_conflicts(self)
        yield from _scaling_conflicts(self.replicas, self.scaling)
        if self.docker and self.privileged is False:
            yield Problem(("privileged",), 'cannot be false with "docker"')
        if self.router and (self.replicas.min, self.replicas.max) != (1, 1):
            yield Problem(("replicas",), "a router has exactly 1 replica")


ReplicaGroups = Annotated[
    tuple[ReplicaGroup, ...], Field(min_length=1), BeforeValidator(name_groups)
]


class Service(BaseRun):
    """A web application or a model, behind one URL."""

    hints = {
        **BaseRun.hints,
        "ports": 'A service has one "port".',
        "nodes": 'A service has "replicas".',
        "router": 'It belongs in one of the "groups".',
    }

    type: Literal["service"] = "service"
    port: Annotated[Port, BeforeValidator(_port)]
    """Where the application listens."""
    commands: tuple[str, ...] = ()
    """Shell commands. They share one shell, and the first that fails ends the job. This or `image`
    is required."""
    replicas: Replicas | None = None
    """How many. A range needs an upper end and `scaling`. 1 if unset."""
    scaling: Scaling | None = None
    """How to choose a number within `replicas`."""
    groups: ReplicaGroups | None = None
    """Replicas that differ. Not with `replicas`, `scaling` or `commands`.
    A list under `replicas` is an older spelling."""
    model: ServedModel | None = None
    """Offer the service as a model."""
    auth: bool = True
    """Require the token of a project member."""
    gateway: GatewayChoice | None = None
    """A gateway to use. Moorage refuses all but `false`, which means the built-in proxy."""
    https: Annotated[bool | Literal["auto"], BeforeValidator(_https)] | None = None
    """Serve over TLS at a gateway. Moorage refuses `true`: the server's own TLS applies."""
    strip_prefix: bool = True
    """Have the built-in proxy remove its own prefix from the path."""
    probes: tuple[Probe, ...] | None = None
    """Up to 10 readiness checks. If unset, an `openai` model is asked for one token."""
    rate_limits: tuple[RateLimit, ...] = ()
    """Limits on requests, each with a prefix of its own."""

    @classmethod
    def aliases(cls, fields: Mapping[str, Any]) -> Mapping[str, str]:
        lists_groups = isinstance(fields.get("replicas"), list) and fields.get("groups") is None
        return {"replicas": "groups"} if lists_groups else {}

    def conflicts(self) -> Iterator[Problem]:
        yield from super().conflicts()
        for index in repeats(self.probes or ()):
            yield Problem(("probes", index), "repeats an earlier probe")
        for index in repeats([limit.prefix for limit in self.rate_limits]):
            yield Problem(("rate_limits", index, "prefix"), "an earlier limit has this prefix")

        if self.groups is None:
            yield from _scaling_conflicts(self.replicas, self.scaling)
            if not self.commands and not self.image:
                yield Problem((), 'a service needs "commands" or "image"')
            return
        yield from exclusive(self, "groups", "replicas", "scaling", "commands")
        yield from repeated_group_names(self.groups)
        for index in [i for i, group in enumerate(self.groups) if group.router][1:]:
            yield Problem(("groups", index, "router"), "only one group can be a router")
        for index, group in enumerate(self.groups):
            yield from self._level_conflicts(index, group)

    def inherit(self, profile: Profile) -> Self:
        # A field that some group sets can't be at the top level, so it goes to the other groups.
        service = super().inherit(profile)
        for name in ("spot_policy", "reservation"):
            groups = service.groups or ()
            if any(getattr(group, name) for group in groups):
                default = getattr(profile, name)
                groups = tuple(
                    group.model_copy(update={name: getattr(group, name) or default})
                    for group in groups
                )
                service = service.model_copy(update={name: None, "groups": groups})
        return service

    def _level_conflicts(self, index: int, group: ReplicaGroup) -> Iterator[Problem]:
        if not (group.commands or group.image or self.image):
            yield Problem(("groups", index), 'needs "commands" or "image"')
        for name in _ONE_LEVEL_ONLY:
            path = ("groups", index, name)
            if getattr(self, name) and getattr(group, name) is not None:
                yield Problem(path, "is set at the top level too; keep one of the two")
            for rival in _RIVAL_IMAGE_SOURCES.get(name, ()):
                if getattr(group, name) and getattr(self, rival):
                    yield Problem(path, f'cannot be combined with "{rival}" at the top level')
