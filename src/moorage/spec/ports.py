"""Ports forwarded from a job to the user's machine."""

import re
from typing import Any

from moorage.spec.base import Model
from moorage.spec.scalars import PortNumber, is_number

RESERVED_PORTS = range(10000, 11000)
"""Of a job. dstack keeps them for itself, and they are not forwarded."""

_PORTS = re.compile(r"(?:([0-9]+|\*):)?([0-9]+)")


class Port(Model):
    """A forwarded port. Shorthand: `8080`, `"80:8080"` (local first), `"*:8080"`."""

    shorthand = ("string", "integer")
    written_as = 'a port such as 8080, "80:8080" or "*:8080"'

    local_port: PortNumber | None = None
    """The port on your machine. Any free one if unset."""
    container_port: PortNumber
    """The port in the job."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if is_number(value):
            return {"local_port": value, "container_port": value}
        if isinstance(value, str) and (ports := _PORTS.fullmatch(value)):
            local = None if ports[1] == "*" else ports[1] or ports[2]
            return {"local_port": local, "container_port": ports[2]}
        return value
