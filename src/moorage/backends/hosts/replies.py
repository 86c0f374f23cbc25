"""Holds an agent's results to the protocol's types, since a host need not be trustworthy.

Pydantic takes no `TypedDict` that the agent, with only the standard library, could declare.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from moorage.agent.protocol import Fact

_LARGEST_NUMBER = 2**63 - 1
_RANGES = {"cpus": range(1, 2**16), "port": range(2**16), "exit_status": range(-(2**31), 2**31)}
_FIELDS_OF_FACTS = {
    "started": {"working_dir"},
    "ended": {"ending", "exit_status", "message"},
}

_fields_of = cache(get_type_hints)


def misfit(value: Any, kind: Any, name: str = "result") -> str | None:
    """The name of the first field that is missing, unknown, or not what its type says."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        found = [misfit(value, each, name) for each in arguments]
        return found[0] if all(found) else None
    if origin is Literal:
        return None if value in arguments else name
    if is_typeddict(kind) and isinstance(value, dict):
        return _first(_misfits_in_record(value, kind))
    if origin is dict and isinstance(value, dict):
        return _first(misfit(each, arguments[1], name) for each in value.values())
    if origin is list and isinstance(value, list):
        return _first(misfit(each, arguments[0], name) for each in value)
    if origin is tuple and isinstance(value, list) and len(value) == len(arguments):
        return _first(misfit(*pair, name) for pair in zip(value, arguments, strict=True))
    return None if _is_scalar_of(value, kind, name) else name


def _misfits_in_record(record: dict[str, Any], kind: Any) -> Iterator[str | None]:
    fields = _fields_of(kind)
    yield from (misfit(record[name], fields[name], name) for name in fields if name in record)
    required = kind.__required_keys__
    if kind is Fact:
        required = {"kind", "at", *_FIELDS_OF_FACTS.get(record.get("kind", ""), ())}
    else:  # Only facts may come from an agent of another version.
        yield from record.keys() - fields.keys()
    yield from sorted(required - record.keys())


def _is_scalar_of(value: Any, kind: Any, name: str) -> bool:
    if type(value) is int and name in _RANGES:
        return kind is int and value in _RANGES[name]
    if type(value) in (int, float):
        return kind in (type(value), float) and abs(value) <= _LARGEST_NUMBER
    return type(value) is kind


def _first(names: Iterable[str | None]) -> str | None:
    return next(filter(None, names), None)
