"""Pages of rows that are in memory."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Protocol, TypeVar
from uuid import UUID

from pydantic import Field

from moorage.server.api.context import Body, Time


class _Dated(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def created_at(self) -> datetime: ...


R = TypeVar("R", bound=_Dated)

_MOST_ROWS = 2000


class Paged(Body):
    """Newest first unless `ascending`, starting after the row that the cursor names."""

    prev_created_at: Time | None = None
    prev_id: UUID | None = None
    limit: Annotated[int, Field(ge=0, le=_MOST_ROWS)] = _MOST_ROWS
    ascending: bool = False

    def page_of(self, rows: Iterable[R]) -> list[R]:
        ahead = filter(self._is_ahead, rows)
        ordered = sorted(ahead, key=lambda r: (r.created_at, r.id), reverse=not self.ascending)
        return ordered[: self.limit]

    def _is_ahead(self, row: _Dated) -> bool:
        if self.prev_created_at is None:
            return True
        key, cursor = (row.created_at, row.id), (self.prev_created_at, str(self.prev_id or row.id))
        return key > cursor if self.ascending else key < cursor


class Searched(Paged):
    name_pattern: str | None = None
    return_total_count: bool = False

    def matches(self, name: str) -> bool:
        return (self.name_pattern or "").lower() in name.lower()
