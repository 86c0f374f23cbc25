"""The hardware that a job needs, or that a fleet's instances may have."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, WrapValidator

from moorage.spec import gpus
from moorage.spec.base import Model
from moorage.spec.errors import show
from moorage.spec.gpus import Vendor
from moorage.spec.ranges import CountRange, Range, SizeRange
from moorage.spec.scalars import NonEmptyText, Size, is_word, one_or_more, read_with
from moorage.spec.validation import expected

Arch = Literal["x86", "arm"]

_LONGEST_SHARED = 1000
_MOST_SHARED = 1000
_VENDORS = {**{vendor: vendor for vendor in get_args(Vendor)}, "tpu": "google", "tt": "tenstorrent"}


def _tokens(shorthand: object, classify: Callable[[str], tuple[str, object]]) -> dict[str, object]:
    """Split a shorthand on colons into fields, which may come in any order."""
    fields: dict[str, object] = {}
    for token in str(shorthand).replace(" ", "").split(":"):
        if not token:
            raise ValueError(f"{show(shorthand)} has an empty part")
        field, value = classify(token)
        if field in fields:
            raise ValueError(f"{show(shorthand)} gives the {field} twice")
        fields[field] = value
    return fields


def _cpu_token(token: str) -> tuple[str, object]:
    return "arch" if token[0].isalpha() else "count", token


def _gpu_token(token: str) -> tuple[str, object]:
    if token.lower() in _VENDORS:
        return "vendor", token
    if token[0].isalpha():
        return "name", token.split(",")
    return "memory" if any(character.isalpha() for character in token) else "count", token


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _vendor(value: object) -> object:
    return _VENDORS.get(value.lower(), value) if isinstance(value, str) else value


def _gpu_name(name: str) -> str:
    name = re.sub(r"^(?:tpu-)+(?=[A-Za-z])", "", name)
    if meant := gpus.look_alike(name):
        raise ValueError(f'unknown model {show(name)}. Did you mean "{meant}"?')
    return name


def _compute_capability(value: object) -> tuple[int, int]:
    parts = value if isinstance(value, list | tuple) else [value]
    text = ".".join(str(part) if is_word(part) else "" for part in parts)
    version = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})", text.strip())
    if version is None:
        raise ValueError(expected("a version such as 7.5", value))
    return int(version[1]), int(version[2])


GpuNames = Annotated[
    tuple[Annotated[NonEmptyText, AfterValidator(_gpu_name)], ...],
    read_with(one_or_more, str | list[str]),
]
ComputeCapability = Annotated[tuple[int, int], read_with(_compute_capability, str | list[int])]


class Cpu(Model):
    """Processor cores. Shorthand: `4`, `2..`, `arm`, `arm:2..`."""

    shorthand = ("string", "integer")
    written_as = "cores such as 4, 2.. or arm:8"

    arch: Annotated[Arch, read_with(_lower_case, Arch)] | None = None
    """The architecture."""
    count: CountRange = Field(default_factory=lambda: CountRange(min=2))
    """How many whole cores."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict) and value and value.keys() <= {"min", "max"}:
            return {"count": value}
        return _tokens(value, _cpu_token) if is_word(value) else value

    def __str__(self) -> str:
        return f"{self.arch}:{self.count}" if self.arch else str(self.count)


class Gpu(Model):
    """Accelerators. Shorthand: `2`, `24GB..`, `H100`, `A100:80GB:2`, `nvidia:1..4`, `A10,L4:1`."""

    shorthand = ("string", "integer")
    written_as = "GPUs such as 1, 24GB.. or H100:8"

    vendor: Annotated[Vendor, read_with(_vendor, Vendor | Literal["tpu", "tt"])] | None = None
    """Who makes them. Inferred from known names."""
    name: GpuNames | None = None
    """Any of these models, ignoring case."""
    count: CountRange = Field(default_factory=lambda: CountRange(min=1))
    """How many. 0 rules out machines that have GPUs."""
    memory: SizeRange | None = None
    """The memory of each."""
    total_memory: SizeRange | None = None
    """The memory of all together."""
    compute_capability: ComputeCapability | None = None
    """The lowest NVIDIA compute capability, such as `7.5`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return _tokens(value, _gpu_token) if is_word(value) else value

    def __str__(self) -> str:
        """The shorthand, then what it has no place for."""
        parts = (",".join(self.name or ()) or self.vendor, self.memory, self.count)
        words = [":".join(str(part) for part in parts if part)]
        if self.total_memory:
            words.append(f"({self.total_memory} in all)")
        if self.compute_capability:
            words.append("(compute capability {}.{}..)".format(*self.compute_capability))
        return " ".join(words)


class Disk(Model):
    """Disk space. Shorthand: `100GB..`."""

    shorthand = ("string", "number")
    written_as = SizeRange.written_as

    size: SizeRange
    """How much."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"size": value} if is_word(value) or isinstance(value, Range) else value


class Resources(Model):
    """Hardware. Defaults apply field by field, so setting `memory` alone still asks for 2 cores."""

    cpu: Cpu = Field(default_factory=Cpu)
    """Processor cores."""
    memory: SizeRange = Field(default_factory=lambda: SizeRange(min=8))
    """RAM."""
    shm_size: Size | None = None
    """The size of `/dev/shm`."""
    gpu: Gpu | None = Field(default_factory=lambda: Gpu(count=CountRange(min=0)))
    """Accelerators. If left out, machines with and without them match."""
    disk: Disk | None = Field(default_factory=lambda: Disk(size=SizeRange(min=100)))
    """Disk space."""

    @property
    def wants_gpus(self) -> bool:
        return bool(self.gpu and self.gpu.count.min)


_checked: dict[str, Resources] = {}


def _shared(value: object, check: Callable[[object], Resources]) -> Resources:
    """Thousands of runs ask for the same, and those get one object, which is checked once."""
    if len(written := repr(value)) > _LONGEST_SHARED:
        return check(value)
    if (resources := _checked.get(written)) is None:
        if len(_checked) >= _MOST_SHARED:
            _checked.clear()
        resources = _checked[written] = check(value)
    return resources


JobResources = Annotated[Resources, WrapValidator(_shared)]


@cache
def usual_resources() -> Resources:
    return Resources()
