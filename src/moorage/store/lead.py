"""The right to change the database, which one server has at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, bindparam, select

from moorage.store.engines import as_store_error, open_engine
from moorage.store.errors import LeadLost
from moorage.store.tables import installation

_LOST = "another server has taken over, or a commit's outcome is unknown"

_COUNT_COMMIT = (
    installation.update()
    .where(installation.c.epoch == bindparam("ours"), installation.c.commits == bindparam("made"))
    .values(commits=installation.c.commits + 1)
)


class Lead:
    """To be used from one thread at a time.

    A connection that breaks is replaced, and the lead holds if nothing was committed meanwhile.
    """

    def __init__(self, url: URL) -> None:
        self.is_contested = url.get_backend_name() != "sqlite"
        self.epoch = 0
        self._commits = 0
        self._engine = open_engine(url, connections=1)
        if self.is_contested:
            from moorage.store.postgres import lock_on_connect

            lock_on_connect(self._engine)

    @contextmanager
    def taking(self) -> Iterator[Connection]:
        """Begin an epoch, in one transaction with the block, which brings the schema up to date."""
        with as_store_error(), self._engine.begin() as connection:
            yield connection
            last_epoch, self._commits = self._progress(connection)
            # By the clock, so that hosts accept a server that was restored from a backup.
            self.epoch = max(last_epoch + 1, time.time_ns() // 1_000_000)
            connection.execute(installation.update().values(epoch=self.epoch))

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with as_store_error(), self._engine.begin() as connection:
            counted = connection.execute(_COUNT_COMMIT, {"ours": self.epoch, "made": self._commits})
            if counted.rowcount != 1:
                raise LeadLost(_LOST)
            yield connection
        self._commits += 1

    def check(self, connection: Connection) -> None:
        """On any connection, since ours can't be replaced while a successor has the lock."""
        if self._progress(connection) != (self.epoch, self._commits):
            raise LeadLost(_LOST)

    def beat(self) -> None:
        """Tell a contested database that we are alive, and will soon say so again."""
        from moorage.store.postgres import promise_to_be_heard

        with as_store_error(), self._engine.begin() as connection:
            promise_to_be_heard(connection)

    def close(self) -> None:
        self._engine.dispose()

    @staticmethod
    def _progress(connection: Connection) -> tuple[int, int]:
        epoch, commits = connection.execute(
            select(installation.c.epoch, installation.c.commits)
        ).one()
        return epoch, commits
