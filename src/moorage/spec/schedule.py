"""When a run starts by itself."""

import re
from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from moorage.spec.base import Model
from moorage.spec.errors import show
from moorage.spec.scalars import one_or_more, read_with
from moorage.spec.validation import expected

_MOST_EXPRESSIONS = 100
_LONGEST_EXPRESSION = 512
# Any start will do: the calendar repeats well within the 50 years that cronsim searches.
_SOME_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
_FIELD_RANGES = {
    "minute": (0, 59),
    "hour": (0, 23),
    "day": (1, 31),
    "month": (1, 12),
    "weekday": (0, 6),
}
_NUMBERS = re.compile(r"(?:\*|(?P<first>[0-9]+)(?:-(?P<last>[0-9]+))?)(?:/(?P<step>[0-9]+))?")
_WORDS = {
    "day": re.compile(r"last"),
    "month": re.compile(r"[a-z]{3}(-[a-z]{3})?"),
    "weekday": re.compile(r"sun|(?!sun)[a-z]{3}(-[a-z]{3})?"),
}


def _is_portable(field: str, term: str) -> bool:
    """cronsim knows more than dstack's client, which fails on a listing that holds the rest."""
    if not (numbers := _NUMBERS.fullmatch(term)):
        return field in _WORDS and _WORDS[field].fullmatch(term) is not None
    lowest, highest = _FIELD_RANGES[field]
    first, last = int(numbers["first"] or lowest), int(numbers["last"] or highest)
    return lowest <= first <= last <= highest and int(numbers["step"] or 0) <= last - first


def _next_time(expression: str, after: datetime) -> datetime | None:
    # cronsim has its own names for a month's last day, and for a Sunday that ends a range.
    expression = expression.lower().replace("last", "L").replace("-sun", "-7")
    return next(CronSim(expression, after), None)


def _cron(expression: str) -> str:
    parts = expression.lower().split()
    if len(parts) != len(_FIELD_RANGES):
        raise ValueError(expected(f"five fields: {' '.join(_FIELD_RANGES)}", expression))
    for (field, (lowest, highest)), part in zip(_FIELD_RANGES.items(), parts, strict=True):
        if not all(_is_portable(field, term) for term in part.split(",")):
            raise ValueError(expected(f"{field}s within {lowest}-{highest}", part))
    try:
        first_time = _next_time(expression, _SOME_MOMENT)
    except CronSimError as error:
        raise ValueError(f"{show(expression)} has a {str(error).lower()}") from None
    if first_time is None:
        raise ValueError(f"{show(expression)} never comes")
    return expression


Cron = Annotated[str, Field(max_length=_LONGEST_EXPRESSION), AfterValidator(_cron)]


class Schedule(Model):
    """When a run starts. It is `pending` in between."""

    cron: Annotated[
        tuple[Cron, ...],
        Field(min_length=1, max_length=_MOST_EXPRESSIONS),
        read_with(one_or_more, str | list[str]),
    ]
    """Cron expressions of five fields, in UTC. Weekday 0 is Sunday."""

    def next_after(self, moment: datetime) -> datetime:
        """Return the first start that is strictly later than an aware `moment`."""
        times = (_next_time(expression, moment.astimezone(UTC)) for expression in self.cron)
        return min(time for time in times if time is not None)
