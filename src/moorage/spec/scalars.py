"""Numbers, sizes, durations and other values written as one word."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from moorage.spec.limits import MAX_AMOUNT
from moorage.spec.validation import expected

_SIZE = re.compile(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)(mb|gb|tb)?")
_GB_PER_UNIT = {None: 1, "mb": 1 / 1024, "gb": 1, "tb": 1024}
_DURATION = re.compile(r"([0-9]{1,20}) *([smhdw])?")
_SECONDS_PER_UNIT = {None: 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_A_DURATION = "a duration such as 90s, 5m, 2h, 3d or 1w"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LONGEST_SIZE = 64


def is_number(value: object) -> bool:
    """To Python, true is the number 1. To someone who writes YAML it is not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_word(value: object) -> bool:
    return isinstance(value, str) or is_number(value)


def as_flag(value: object) -> bool | None:
    """Read true or false, quoted or not, in a field that also takes other things."""
    if isinstance(value, str):
        return _FLAGS.get(value.lower())
    return value if isinstance(value, bool) else None


def matching(pattern: str, what: str) -> AfterValidator:
    """Require text to match, with a message that says `what` is wanted and not the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(expected(what, text))
        return text

    return AfterValidator(check)


def one_or_more(value: object) -> object:
    return [value] if is_word(value) else value


def format_size(gigabytes: float) -> str:
    if gigabytes >= 1024 and gigabytes % 1024 == 0:
        return f"{gigabytes / 1024:.0f}TB"
    if 0 < gigabytes < 1 and (gigabytes * 1024).is_integer():
        return f"{gigabytes * 1024:.0f}MB"
    return f"{gigabytes}".removesuffix(".0") + "GB"


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(expected("a number", value))
    return value


def _gigabytes(value: object) -> float:
    text = str(value).replace(" ", "").lower() if is_word(value) else ""
    size = _SIZE.fullmatch(text) if len(text) <= _LONGEST_SIZE else None
    if size is None:
        raise ValueError(expected("a size such as 512MB, 24GB or 1TB", value))
    gigabytes = float(size[1]) * _GB_PER_UNIT[size[2]]
    if gigabytes > MAX_AMOUNT:
        raise ValueError(expected(f"at most {MAX_AMOUNT}GB", value))
    return gigabytes


def _seconds(value: object, what: str = _A_DURATION) -> int:
    text = str(value).removesuffix(".0") if is_word(value) else ""
    duration = _DURATION.fullmatch(text)
    if duration is None:
        raise ValueError(expected(what, value))
    seconds = int(duration[1]) * _SECONDS_PER_UNIT[duration[2]]
    if seconds > MAX_AMOUNT:
        raise ValueError(expected(f"at most {MAX_AMOUNT} seconds", value))
    return seconds


def _time_limit(value: object) -> int | str | None:
    if value is None or value is True:
        return None
    if value is False or value == "off":
        return "off"
    return _seconds(value, f"{_A_DURATION}, or off")


def _idle_limit(value: object) -> int | str | None:
    return "off" if value in (-1, "-1") else _time_limit(value)


def _grammar(title: str, *json_types: str) -> WithJsonSchema:
    return WithJsonSchema({"title": title, "type": list(json_types)})


def at_least(seconds: int, shown_as: str) -> AfterValidator:
    def check(duration: int) -> int:
        if duration < seconds:
            raise ValueError(f"expected at least {shown_as}, got {duration}s")
        return duration

    return AfterValidator(check)


def read_with(parse: Callable[[Any], object], written_as: Any) -> BeforeValidator:
    """Parse a field's value, and tell the JSON Schema which forms `parse` takes."""
    return BeforeValidator(parse, json_schema_input_type=written_as)


NotAFlag = BeforeValidator(_number)
Count = Annotated[int, Field(ge=0, le=MAX_AMOUNT), NotAFlag]
PositiveCount = Annotated[int, Field(ge=1, le=MAX_AMOUNT), NotAFlag]
Percentage = Annotated[int, Field(ge=0, le=100), NotAFlag]
PortNumber = Annotated[int, Field(ge=1, le=65535), NotAFlag]
PositiveNumber = Annotated[float, Field(gt=0, le=MAX_AMOUNT), NotAFlag]
NonEmptyText = Annotated[str, Field(min_length=1)]

Size = Annotated[float, BeforeValidator(_gigabytes), _grammar("size", "string", "number")]
"""Gigabytes, of 1024 MB each."""
Duration = Annotated[int, BeforeValidator(_seconds), _grammar("duration", "string", "integer")]
"""Seconds."""
_DURATION_OR_OFF = _grammar("duration or off", "string", "integer", "boolean", "null")
TimeLimit = Annotated[int | Literal["off"] | None, BeforeValidator(_time_limit), _DURATION_OR_OFF]
IdleLimit = Annotated[int | Literal["off"] | None, BeforeValidator(_idle_limit), _DURATION_OR_OFF]
"""A time limit that also takes -1 for off, which is how dstack's client sends it."""

Tags = dict[
    Annotated[str, matching(r"[A-Za-z0-9_-]{1,60}", "a key of up to 60 letters, digits, _ and -")],
    Annotated[
        str,
        matching(r"[A-Za-z0-9 .:/=_+@-]{0,256}", "up to 256 letters, digits, spaces and .:/=_-+@"),
    ],
]
