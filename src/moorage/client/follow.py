"""Following a run to its end, across restarts of the server."""

import time
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from moorage.client.api import Api
from moorage.client.errors import ServerUnreachable
from moorage.wire.runs import FINISHED, JobSubmission, Run

T = TypeVar("T")

_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.25
# The reason for a wait can change while the run doesn't.
_WAITING_REFRESH_SECONDS = 2


def submissions_of(run: Run, job_num: int = 0) -> list[JobSubmission]:
    """One job's tries, oldest first."""
    jobs = (job for job in run["jobs"] if job["job_spec"]["job_num"] == job_num)
    return [submission for job in jobs for submission in job["job_submissions"]]


def wait_until_finished(api: Api, run: Run) -> Run:
    while run["status"] not in FINISHED:
        run = _changed(api, run, timeout_seconds=30)
    return run


class Follower:
    """Yields the run whenever it is looked at, and between those the output of one job.

    It begins with the latest try and goes on through later ones. Each byte comes once, also if
    the iteration is left and begun again.
    """

    def __init__(self, api: Api, run: Run, *, job_num: int = 0, since: str | None = None) -> None:
        self.run = run
        self._api = api
        self._job_num = job_num
        self._since = since
        self._try_num = max(len(submissions_of(run, job_num)) - 1, 0)
        self._offset = 0

    def __iter__(self) -> Iterator[Run | bytes]:
        while True:
            tries = submissions_of(self.run, self._job_num)[self._try_num :]
            if tries and tries[0]["status"] in FINISHED:
                if (yield from self._output(tries[0], to_its_end=False)):
                    self._try_num, self._offset = self._try_num + 1, 0
                    continue
            else:
                yield self.run
                if self.run["status"] in FINISHED:
                    return
                if not tries or not tries[0]["started_at"]:
                    self.run = _changed(self._api, self.run, _WAITING_REFRESH_SECONDS)
                    continue
                yield from self._output(tries[0], to_its_end=True)
            self.run = _changed(self._api, self.run, timeout_seconds=0)

    def _output(
        self, submission: JobSubmission, *, to_its_end: bool
    ) -> Generator[bytes, None, bool]:
        """Returns false if the connection broke."""
        pieces = self._api.output(
            submission["id"], offset=self._offset, since=self._since, follow=to_its_end
        )
        try:
            for data, self._offset in pieces:
                yield data
        except ServerUnreachable:
            time.sleep(_PAUSE_SECONDS)
            return False
        return True


def _changed(api: Api, run: Run, timeout_seconds: float) -> Run:
    return patiently(lambda: api.watch_run(run, timeout_seconds))


def patiently(request: Callable[[], T]) -> T:
    """Repeat a request that changes nothing, for as long as a restart of the server may take."""
    deadline = None
    while True:
        try:
            return request()
        except ServerUnreachable:
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE_SECONDS)
