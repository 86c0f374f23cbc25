"""A YAML file, with the line of everything in it."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar, overload

from pydantic import BaseModel, TypeAdapter

from moorage.spec.errors import FieldPath, Problem, SpecError
from moorage.spec.limits import MAX_FILE_BYTES
from moorage.spec.loader import load
from moorage.spec.validation import validate

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Document:
    """One YAML document. Raises `SpecError` if it is malformed or past a limit."""

    def __init__(self, content: str | bytes, source: str | None = None) -> None:
        self.source = source
        try:
            loaded = load(content)
        except SpecError as error:
            raise SpecError(error.problems, source) from None
        self.data = loaded.data
        self.warnings = loaded.warnings
        """What is valid YAML, but is unlikely to mean what its author thinks."""
        self._lines = loaded.lines

    def line_of(self, path: FieldPath) -> int:
        """Return the line of a field or, if it isn't written, of the nearest one around it."""
        while path not in self._lines:
            path = path[:-1]
        return self._lines[path]

    def locate(self, problems: Iterable[Problem]) -> list[Problem]:
        """Fill in the lines of problems, and put them in the order of the file."""
        located = (replace(p, line=p.line or self.line_of(p.path)) for p in problems)
        return sorted(located, key=lambda problem: problem.line or 0)

    def error(self, problems: Iterable[Problem]) -> SpecError:
        problems = list(problems)
        paths = {problem.path for problem in problems}
        # That YAML read `8080:22` as 484822 is the only clue to why that port is refused.
        clues = [warning for warning in self.warnings if warning.path in paths]
        return SpecError(self.locate(problems + clues), self.source)

    @overload
    def parse(self, kind: type[M]) -> M: ...
    @overload
    def parse(self, kind: TypeAdapter[T]) -> T: ...
    def parse(self, kind: type[BaseModel] | TypeAdapter[Any]) -> Any:
        """Validate the data, and raise any problems with their lines."""
        try:
            return validate(kind, self.data)
        except SpecError as error:
            raise self.error(error.problems) from None


def read_document(path: str) -> Document:
    """Read a file, or standard input if the path is `-`."""
    source = "<stdin>" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            # One byte more than the limit shows that it is passed, even by an endless stream.
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        reason = f"cannot be read: {(error.strerror or str(error)).lower()}"
        raise SpecError([Problem((), reason)], source) from None
    return Document(content, source)
