"""Time and chance, in one place, so that a simulation can replace both."""

import uuid
from datetime import UTC, datetime, timedelta


class Clock:
    def __init__(self) -> None:
        self._latest = datetime.min.replace(tzinfo=UTC)

    def now(self) -> datetime:
        """Never the same twice, so that times alone order runs and events."""
        self._latest = max(self.read(), self._latest + timedelta(microseconds=1))
        return self._latest

    def read(self) -> datetime:
        return datetime.now(UTC)

    def new_id(self) -> str:
        return str(uuid.uuid4())
