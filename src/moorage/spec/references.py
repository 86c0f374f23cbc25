"""Ways to name fleets, gateways and instances."""

from typing import Annotated, Any

from moorage.spec.base import Model
from moorage.spec.scalars import Count, NonEmptyText, as_flag, is_word, read_with


class Reference(Model):
    """A fleet or a gateway. Shorthand: `name`, `project/name`."""

    shorthand = ("string", "number")
    written_as = "name or project/name"

    project: str | None = None
    """The project that owns it. Moorage refuses any but the current one."""
    name: str
    """Its name."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        match str(value).split("/") if is_word(value) else None:
            case [name] if name:
                return {"name": name}
            case [project, name] if project and name:
                return {"project": project, "name": name}
            case _:
                return value

    def __str__(self) -> str:
        return f"{self.project}/{self.name}" if self.project else self.name


class InstanceByName(Model):
    """An instance, by its name. Shorthand: the name."""

    shorthand = ("string",)
    written_as = "an instance's name, or a mapping"

    name: NonEmptyText
    """The instance's name."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class InstanceByHostname(Model):
    """An instance, by its address."""

    hostname: NonEmptyText
    """The instance's host name or IP address."""


class InstanceInFleet(Model):
    """An instance, by its place in a fleet."""

    fleet: Reference
    """The fleet."""
    instance: Count
    """The instance's number in it."""


_AnyInstance = InstanceByName | InstanceByHostname | InstanceInFleet


def _instance(value: object) -> object:
    if isinstance(value, _AnyInstance):
        return value
    if isinstance(value, dict) and "hostname" in value:
        return InstanceByHostname.model_validate(value)
    if isinstance(value, dict) and value.keys() & {"fleet", "instance"}:
        return InstanceInFleet.model_validate(value)
    return InstanceByName.model_validate(value)


def _gateway(value: object) -> bool | Reference:
    flag = as_flag(value)
    return Reference.model_validate(value) if flag is None else flag


InstanceSelector = Annotated[_AnyInstance, read_with(_instance, _AnyInstance)]
GatewayChoice = Annotated[bool | Reference, read_with(_gateway, bool | Reference)]
