"""What is wrong with a file, and where."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

FieldPath = tuple[str | int, ...]

_LONGEST_QUOTE = 60


@dataclass(frozen=True, slots=True)
class Problem:
    path: FieldPath
    message: str
    line: int | None = None

    @property
    def field(self) -> str:
        """The path as people write it, such as `files[0].path`."""
        steps = (f"[{s}]" if isinstance(s, int) else f".{_printable(s)}" for s in self.path)
        return "".join(steps).removeprefix(".")

    def describe(self, source: str | None = None) -> str:
        """Return `file:line: field: message`, less the parts that are unknown."""
        place = source
        if self.line is not None:
            place = f"{source}:{self.line}" if source else f"line {self.line}"
        return ": ".join(part for part in (place, self.field, self.message) if part)


class Problems(list[Problem]):
    """Collected, so that all is said at once."""

    @contextmanager
    def blaming(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.append(Problem(path, str(error)))
        except OSError as error:
            self.append(Problem(path, f"{error.filename}: {(error.strerror or '').lower()}"))


class SpecError(Exception):
    """Everything that is wrong with one input."""

    def __init__(self, problems: Iterable[Problem], source: str | None = None) -> None:
        self.problems = tuple(problems)
        self.source = source
        super().__init__(self.problems, source)

    def __str__(self) -> str:
        return "\n".join(problem.describe(self.source) for problem in self.problems)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to a message, or nothing if no choice is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    closest = get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower_case, n=1, cutoff=0.66)
    return f' Did you mean "{by_lower_case[closest[0]]}"?' if closest else ""


def show(value: object) -> str:
    """Name a value in a message: short, on one line and in YAML's words."""
    match value:
        case None:
            return "nothing"
        case bool():
            return str(value).lower()
        case str():
            return f'"{_printable(value)}"'
        case int() | float():
            return str(value)
        case dict():
            return "a mapping"
        case list() | tuple():
            return "a list"
        case _:
            return f"a {type(value).__name__}"


def either(choices: Iterable[str]) -> str:
    """Join choices as `a, b or c`."""
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def _printable(text: str) -> str:
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "..."
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
