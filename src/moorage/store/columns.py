"""Column types that give back the model's own values."""

from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, lru_cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    JSON,
    ColumnElement,
    DateTime,
    Dialect,
    String,
    Text,
    TypeDecorator,
    cast,
    type_coerce,
)

from moorage.spec.limits import screened

_SHORT = 200


class Moment(TypeDecorator[datetime]):
    """Stored in UTC without a zone, which reads the same on every database."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Word(TypeDecorator[StrEnum]):
    """An enum's value as plain text, so that a new member needs no migration."""

    impl = String
    cache_ok = True

    def __init__(self, words: type[StrEnum]) -> None:
        super().__init__()
        self.words = words

    def process_bind_param(self, value: StrEnum | None, dialect: Dialect) -> str | None:
        return None if value is None else value.value

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.words(value)


class Json(TypeDecorator[Any]):
    """A structured value that queries seldom look into."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _adapter(self.shape).dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        return (_parse_repeated if len(value) < _SHORT else _parse)(self.shape, value)


def _parse(shape: Any, text: str) -> Any:
    with screened():
        return _adapter(shape).validate_json(text)


# Most short values are the same in thousands of rows, and nobody changes a row's values.
_parse_repeated = lru_cache(maxsize=256)(_parse)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    """Apart from the column's type, which is copied for each engine."""
    return TypeAdapter(shape)


def text_in(column: ColumnElement[Any], key: str, dialect: Dialect) -> ColumnElement[str]:
    """A field of a `Json` column. SQLite would take a cast to JSON for one to a number."""
    document = (type_coerce if dialect.name == "sqlite" else cast)(column, JSON)
    field: ColumnElement[str] = document[key].as_string()
    return field
