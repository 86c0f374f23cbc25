"""The edge between Pydantic's errors and ours."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NoReturn, TypeVar, overload

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from moorage.spec.errors import Problem, SpecError, did_you_mean, either, show
from moorage.spec.limits import MAX_PROBLEMS

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_MOST_CHOICES_LISTED = 8
_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a mapping",
    "finite_number": "a finite number",
    "float_parsing": "a number",
    "float_type": "a number",
    "greater_than": "more than {gt}",
    "greater_than_equal": "at least {ge}",
    "int_from_float": "a whole number",
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller number",
    "int_type": "a whole number",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
    "list_type": "a list",
    "model_attributes_type": "a mapping",
    "model_type": "a mapping",
    "string_too_long": "at most {max_length} characters",
    "string_type": "text",
    "string_unicode": "valid Unicode text",
    "tuple_type": "a list",
}


@overload
def validate(kind: type[M], data: object) -> M: ...
@overload
def validate(kind: TypeAdapter[T], data: object) -> T: ...
def validate(kind: type[BaseModel] | TypeAdapter[Any], data: object) -> Any:
    """Build a model from plain data, or raise `SpecError` with all that is wrong."""
    build = kind.validate_python if isinstance(kind, TypeAdapter) else kind.model_validate
    try:
        return build(data)
    except ValidationError as error:
        raise SpecError(problems_from(error.errors(include_url=False))) from None


def problems_from(errors: Iterable[Mapping[str, Any]]) -> list[Problem]:
    """Put the first `MAX_PROBLEMS` of Pydantic's errors into plain words."""
    real_errors = (error for error in errors if not _is_echo(error))
    return [
        Problem(tuple(step for step in error["loc"] if step != "[key]"), _message(error))
        for error in islice(real_errors, MAX_PROBLEMS)
    ]


def refuse(problems: Iterable[Problem]) -> NoReturn:
    """Fail a validator with several problems, whose paths start at the value that it was given."""
    details = [
        InitErrorDetails(type=PydanticCustomError("spec", p.message), loc=p.path, input=None)
        for p in dict.fromkeys(islice(problems, MAX_PROBLEMS))
    ]
    raise ValidationError.from_exception_data("configuration", details)


def expected(what: str, value: object) -> str:
    return f"expected {what}, got {show(value)}"


def not_among(choices: Iterable[str], value: object) -> str:
    choices = list(choices)
    suggestion = did_you_mean(value, choices) if isinstance(value, str) else ""
    if suggestion and len(choices) > _MOST_CHOICES_LISTED:
        return f"unknown value {show(value)}.{suggestion}"
    return expected(either(choices), value) + (suggestion and f".{suggestion}")


def _is_echo(error: Mapping[str, Any]) -> bool:
    """Pydantic also calls a list too short when that is only because it refused the entries."""
    if error["type"] != "too_short":
        return False
    return len(error["input"]) >= int(error["ctx"]["min_length"])


def _message(error: Mapping[str, Any]) -> str:
    context, value = error.get("ctx", {}), error.get("input")
    match error["type"]:
        case "missing":
            return "this field is required"
        case "extra_forbidden" | "invalid_key":
            return "unknown field"
        case "too_short" | "string_too_short" if context["min_length"] == 1:
            return "may not be empty"
        case "too_long":
            return f"may have at most {context['max_length']} entries"
        case "literal_error" | "enum":
            return not_among(
                re.findall(r"[^', ]+", context["expected"].replace(" or ", ",")), value
            )
        case "string_type" if isinstance(value, dict):
            return expected("text", value) + '; text that contains ": " needs quotes'
        case "string_type" if not isinstance(value, list | None):
            return expected("text", value) + "; put it in quotes"
        case "value_error":
            return str(error["msg"]).removeprefix("Value error, ")
        case kind if kind in _EXPECTED:
            bounds = {name: str(bound).removesuffix(".0") for name, bound in context.items()}
            return expected(_EXPECTED[kind].format_map(bounds), value)
        case _:
            return str(error["msg"])
