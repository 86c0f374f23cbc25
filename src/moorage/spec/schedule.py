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
# cronsim knows more than dstack's client, which fails on a listing that holds any of this.
_UNPORTABLE_DAY = re.compile(r"l(?!ast)|w", re.IGNORECASE)
_UNPORTABLE_WEEKDAY = re.compile(r"[7l#]", re.IGNORECASE)


def _next_time(expression: str, after: datetime) -> datetime | None:
    return next(CronSim(expression.lower().replace("last", "L"), after), None)


def _cron(expression: str) -> str:
    fields = expression.split()
    if len(fields) != 5:
        raise ValueError(expected("five fields: minute hour day month weekday", expression))
    if _UNPORTABLE_DAY.search(fields[2]):
        raise ValueError(expected('days from 1 to 31, or "last"', fields[2]))
    if _UNPORTABLE_WEEKDAY.search(fields[4]):
        raise ValueError(expected("weekdays from 0 (Sunday) to 6, or their names", fields[4]))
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
