"""Following a run to its end, across restarts of the server."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from moorage.client.api import Api
from moorage.client.errors import ServerUnreachable
from moorage.wire.runs import FINISHED, JobSubmission, Run

T = TypeVar("T")

_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = 0.25
# The reason for a wait can change while the run doesn't.
_WAITING_REFRESH_SECONDS = 2


def submissions_of(
    run: Run, job_num: int = 0, replica_num: int | None = None
) -> list[JobSubmission]:
    """One job's tries, oldest first. Without `replica_num`, those in every replica."""
    specs = ((job["job_spec"], job["job_submissions"]) for job in run["jobs"])
    found = (
        submission
        for spec, submissions in specs
        if spec["job_num"] == job_num and replica_num in (None, spec["replica_num"])
        for submission in submissions
    )
    return sorted(found, key=lambda submission: submission["submission_num"])


def most_telling(run: Run, submissions: Sequence[JobSubmission]) -> JobSubmission | None:
    """One that is under way, of the present deployment if may be. Else the last that ran."""
    live = [each for each in submissions if each["status"] not in (*FINISHED, "submitted")]
    if live:
        return min(live, key=lambda each: each["deployment_num"] != run["deployment_num"])
    if run["service"] and run["status"] == "failed":
        submissions = [each for each in submissions if each["error"]] or submissions
    elif run["service"]:
        # The replica of an update that failed may be newer than the one that served on.
        submissions = sorted(submissions, key=lambda each: each["finished_at"] or "")
    return submissions[-1] if submissions else None


def is_settled(run: Run) -> bool:
    """Whether a service has all its replicas ready, or has given up on that."""
    service = run["service"]
    if service is None or run["status"] in FINISHED or service["rollout"] == "failed":
        return True
    is_whole = service["replicas_ready"] >= service["replicas_wanted"]
    return is_whole and service["rollout"] == "done" and run["status"] in ("running", "pending")


def changes_of(api: Api, run: Run) -> Iterator[Run]:
    """The run as it is now, after each change, and every few seconds without one."""
    while True:
        yield run
        run = _changed(api, run, _WAITING_REFRESH_SECONDS)


class Follower:
    """Yields the run whenever it is looked at, and between those the output of one job.

    It begins with the latest try and goes on through later ones. Each byte comes once, also if
    the iteration is left and begun again.
    """

    def __init__(
        self,
        api: Api,
        run: Run,
        *,
        job_num: int = 0,
        replica_num: int | None = None,
        since: str | None = None,
    ) -> None:
        self.run = run
        self._api = api
        self._job = (job_num, replica_num)
        self._since = since
        self._offset = 0
        known = submissions_of(run, *self._job)
        first = most_telling(run, known)
        self._current_id = first["id"] if first else None
        self._past = {each["id"] for each in known if each["status"] in FINISHED and each != first}

    def __iter__(self) -> Iterator[Run | bytes]:
        while True:
            current = self._current()
            if current and current["status"] in FINISHED:
                if (yield from self._output(current, to_its_end=False)):
                    self._past.add(current["id"])
                    self._offset = 0
                    continue
            else:
                yield self.run
                if self.run["status"] in FINISHED:
                    return
                if not current or not current["started_at"]:
                    self.run = _changed(self._api, self.run, _WAITING_REFRESH_SECONDS)
                    continue
                yield from self._output(current, to_its_end=True)
            self.run = _changed(self._api, self.run, timeout_seconds=0)

    def _current(self) -> JobSubmission | None:
        """The one being read, or else the next. Of a service's replicas, one is enough."""
        left = [
            each for each in submissions_of(self.run, *self._job) if each["id"] not in self._past
        ]
        current = next((each for each in left if each["id"] == self._current_id), None)
        if current is None and self.run["service"]:
            self._past.update(e["id"] for e in left if e["status"] in FINISHED and not e["error"])
            left = [each for each in left if each["id"] not in self._past]
        current = current or next(iter(left), None)
        self._current_id = current["id"] if current else None
        return current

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


def tirelessly(news: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Begin again whenever the server has been away for too long, as over a laptop's sleep."""
    while True:
        with suppress(ServerUnreachable):
            yield from news()
            return
        time.sleep(_PAUSE_SECONDS)


def patiently(request: Callable[[], T], latest: float = math.inf) -> T:
    """Repeat a request that changes nothing, for as long as a restart of the server may take.

    But not past `latest`, on the monotonic clock.
    """
    deadline = None
    while True:
        try:
            return request()
        except ServerUnreachable:
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() >= min(deadline, latest):
                raise
            time.sleep(_PAUSE_SECONDS)
