"""Environment variables, as a list of `NAME=value` or as a mapping."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from moorage.spec.base import Model
from moorage.spec.errors import Problem
from moorage.spec.scalars import is_word, read_with
from moorage.spec.validation import expected, refuse

_ENTRY = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:=(.*))?", re.DOTALL)


class FromEnvironment(Model):
    """A value to copy from the shell that applies the file. Shorthand: a bare name in the list."""

    key: str
    """The variable to copy."""


def _value(value: object) -> object:
    if isinstance(value, FromEnvironment) or (isinstance(value, dict) and "key" in value):
        return FromEnvironment.model_validate(value)
    if not is_word(value):
        advice = "" if isinstance(value, dict | list | None) else "; put it in quotes"
        raise ValueError(expected("text or a number", value) + advice)
    return str(value)


def _variables(value: object) -> object:
    if isinstance(value, dict):
        return value
    if not isinstance(value, list | tuple):
        raise ValueError(expected("a list of NAME=value, or a mapping", value))

    variables: dict[str, object] = {}
    problems = []
    for index, item in enumerate(value):
        entry = _ENTRY.fullmatch(item) if isinstance(item, str) else None
        if entry is None:
            problems.append(Problem((index,), expected("NAME=value or NAME", item)))
        elif "\n" in item:
            problems.append(Problem((index,), "a value with line breaks needs env as a mapping"))
        elif entry[1] in variables:
            problems.append(Problem((index,), f"{entry[1]} is set twice"))
        else:
            variables[entry[1]] = {"key": entry[1]} if entry[2] is None else entry[2]
    if problems:
        refuse(problems)
    return variables


Env = Annotated[
    dict[str, Annotated[str | FromEnvironment, BeforeValidator(_value)]],
    read_with(_variables, list[str] | dict[str, str | FromEnvironment]),
]
