"""Bounds on input, whether it comes from a file or over REST."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from moorage.spec.errors import FieldPath, Problem

MAX_FILE_BYTES = 1024**2
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_CHARACTERS = 8 * 1024**2
MAX_DIGITS = 100
MAX_AMOUNT = 10**9
"""The largest count, size in GB or duration in seconds."""
MAX_PROBLEMS = 100

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_MANY_VALUES = f"more than {MAX_VALUES:,} values, counting each use of an alias"
TOO_MUCH_TEXT = f"more than {MAX_CHARACTERS:,} characters of text, counting each use of an alias"
TOO_MANY_DIGITS = f"a number may have at most {MAX_DIGITS} digits; quote it if it is text"

# No process can be given a NUL, and no encoding can carry half of a surrogate pair.
_UNUSABLE_CHARACTER = re.compile(r"[\x00\ud800-\udfff]")
_is_screened: ContextVar[bool] = ContextVar("is_screened", default=False)


@contextmanager
def screened() -> Iterator[None]:
    """What the block validates has passed the limits already, as a whole or when it was stored."""
    token = _is_screened.set(True)
    try:
        yield
    finally:
        _is_screened.reset(token)


def limit_problems(data: object) -> Iterator[Problem]:
    """Find what is past a limit, doing a bounded amount of work whatever the data."""
    if _is_screened.get():
        return
    values = characters = 0
    pending: list[tuple[FieldPath, object]] = [((), data)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, str):
            characters += len(value)
        elif isinstance(value, dict | list | tuple):
            values += len(value)

        if len(path) > MAX_DEPTH:
            yield Problem(path[:1], TOO_DEEP)
            return
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            yield Problem((), TOO_MANY_VALUES if values > MAX_VALUES else TOO_MUCH_TEXT)
            return

        if isinstance(value, dict):
            for key, item in reversed(value.items()):
                pending.append((path, key))
                if _fault(key) is None:
                    pending.append(((*path, str(key)), item))
        elif isinstance(value, list | tuple):
            pending.extend(((*path, i), value[i]) for i in reversed(range(len(value))))
        elif fault := _fault(value):
            yield Problem(path, fault)


def _fault(scalar: object) -> str | None:
    match scalar:
        case str() if found := _UNUSABLE_CHARACTER.search(scalar):
            return f"text may not contain the character U+{ord(found[0]):04X}"
        case int() if abs(scalar) >= 10**MAX_DIGITS:
            return TOO_MANY_DIGITS
        case float() if not math.isfinite(scalar):
            return f"expected a finite number, got {scalar}"
        case bytes() | set():
            return "binary data and sets are not supported"
        case _:
            return None
