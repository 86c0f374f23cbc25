"""What every model of the format has in common."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from moorage.spec.errors import FieldPath, Problem, did_you_mean, either
from moorage.spec.limits import MAX_PROBLEMS, limit_problems
from moorage.spec.validation import expected, not_among, problems_from, refuse


class Model(BaseModel):
    """An immutable part of a configuration. Its JSON dump is the expanded wire form.

    Validation has three steps: `expand` the shorthand, check each field, then look for
    `conflicts` between fields.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    shorthand: ClassVar[tuple[str, ...]] = ()
    """The JSON types, besides an object, that `expand` takes."""
    written_as: ClassVar[str] = "a mapping"
    """Completes "expected ..." when a value has the wrong shape."""
    hints: ClassVar[Mapping[str, str]] = {}
    """Advice for keys that people try here although they are retired or belong elsewhere."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        """Turn a shorthand into a mapping of fields, and return anything else as it is."""
        return value

    @classmethod
    def aliases(cls, fields: Mapping[str, Any]) -> Mapping[str, str]:
        """Map each key that stands for another field to that field."""
        return {}

    def conflicts(self) -> Iterator[Problem]:
        """Yield a problem for each rule across fields that is broken."""
        yield from ()

    @classmethod
    def _screen(cls, value: object) -> None:
        """Refuse a value before any work is spent on it."""

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, value: Any, check_fields: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(value, cls):
            return value
        cls._screen(value)
        fields = cls.expand(value)
        if not isinstance(fields, dict):
            raise ValueError(expected(cls.written_as, value))

        known, aliases = cls.model_fields, cls.aliases(fields)
        problems, given = [], fields
        if aliases or not fields.keys() <= known.keys():
            unknown = [key for key in fields if key not in known and key not in aliases]
            problems = [cls._unknown(key) for key in unknown[:MAX_PROBLEMS]]
            given = {key: fields[key] for key in fields if key in known and key not in aliases}
            given |= {field: fields[alias] for alias, field in aliases.items()}
        try:
            model = check_fields(given)
        except ValidationError as error:
            problems += problems_from(error.errors(include_url=False))
        else:
            # A misspelt key would set off rules that the corrected file doesn't break.
            problems = problems or list(model.conflicts())
        if problems:
            refuse(replace(p, path=_as_written(p.path, value, aliases)) for p in problems)
        object.__setattr__(model, "__pydantic_fields_set__", _shared_set(tuple(given)))
        return model

    @classmethod
    def _unknown(cls, key: object) -> Problem:
        name = str(key)
        advice = (
            f" {cls.hints[name]}" if name in cls.hints else did_you_mean(name, cls.model_fields)
        )
        return Problem((name,), "unknown field" + (advice and f".{advice}"))


@lru_cache(maxsize=1024)
def _shared_set(names: tuple[str, ...]) -> set[str]:
    """A stored run sets every field, and a set of its own would be the largest thing it has."""
    return set(names)


def _as_written(path: FieldPath, value: object, aliases: Mapping[str, str]) -> FieldPath:
    """Return the path by which the author knows a field."""
    if not isinstance(value, dict):
        # Nobody wrote the fields that a shorthand expands to.
        return ()
    for alias, field in aliases.items():
        if path[:1] == (field,):
            return (alias, *path[1:])
    return path


class Root(Model):
    """A model that arrives whole from outside, and so is held to the limits."""

    @classmethod
    def _screen(cls, value: object) -> None:
        if problems := list(limit_problems(value)):
            refuse(problems)


class BaseConfiguration(Root):
    type: str
    """What the file describes."""
    name: str | None = None
    """2 to 41 lower-case letters, digits and hyphens, starting with a letter. Made up if unset."""


def pick(key: str, kinds: Mapping[str, type[Model]], value: object) -> Model:
    """Validate a value as the kind that its `key` names.

    Pydantic's own unions would report every branch, or put the branch's name in the path.
    """
    for kind in kinds.values():
        if isinstance(value, kind):
            return value
    if not isinstance(value, dict):
        raise ValueError(expected(f'a mapping with "{key}"', value))
    if key not in value:
        refuse([Problem((key,), f"this field is required: {either(kinds)}")])
    if not isinstance(value[key], str) or value[key] not in kinds:
        refuse([Problem((key,), not_among(kinds, value[key]))])
    return kinds[value[key]].model_validate(value)


def is_unset(value: object) -> bool:
    return value is None


def exclusive(model: Model, field: str, *others: str) -> Iterator[Problem]:
    """Yield a problem for each of `others` that is set although `field` is."""
    if getattr(model, field):
        for other in others:
            if getattr(model, other):
                yield Problem((other,), f'cannot be combined with "{field}"')


def repeats(items: Iterable[Hashable]) -> Iterator[int]:
    """Yield the index of each item that equals an earlier one."""
    seen = set()
    for index, item in enumerate(items):
        if item in seen:
            yield index
        seen.add(item)
