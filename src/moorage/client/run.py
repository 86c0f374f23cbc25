"""One run, as the Python interface has it."""

import math
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import StrEnum

from moorage.client.api import Api
from moorage.client.errors import NotFound, Refused, ServerUnreachable
from moorage.client.follow import Follower, is_settled, most_telling, patiently, submissions_of
from moorage.wire import runs as wire

_WATCH_SECONDS = 30


class RunStatus(StrEnum):
    PENDING = "pending"
    SUBMITTED = "submitted"
    PROVISIONING = "provisioning"
    RUNNING = "running"
    TERMINATING = "terminating"
    TERMINATED = "terminated"
    FAILED = "failed"
    DONE = "done"

    def is_finished(self) -> bool:
        return self in wire.FINISHED


class Run:
    """As it was when last fetched. `refresh`, `stop` and the waits fetch it again."""

    def __init__(self, api: Api, data: wire.Run) -> None:
        self.data = data
        """In the shape of the REST routes."""
        self._api = api

    def __repr__(self) -> str:
        return f"<Run {self.name} {self.status}>"

    @property
    def name(self) -> str:
        return str(self.data["run_spec"]["run_name"])

    @property
    def status(self) -> RunStatus:
        return RunStatus(self.data["status"])

    @property
    def service_url(self) -> str | None:
        service = self.data["service"]
        return self._api.connection.url + service["url"] if service else None

    @property
    def variables(self) -> dict[str, str]:
        """Of a member of a sweep: its combination."""
        return self.data["member"]["variables"] if self.data["member"] else {}

    def members(self) -> list["Run"]:
        """Of a sweep, in the order of its matrix."""
        if self.data["sweep"] is None:
            raise Refused(f'Run "{self.name}" is not a sweep.')
        found = list(self._api.list_runs(sweep_id=self.data["id"]))
        found.sort(key=lambda run: run["member"]["num"] if run["member"] else 0)
        return [Run(self._api, run) for run in found]

    def retry(self) -> None:
        """Run again the members of a finished sweep that failed or were stopped."""
        # The route goes by name, which a later run may have taken.
        if self._api.get_run(self.name)["id"] != self.data["id"]:
            raise Refused(f'A later run has taken the name "{self.name}".')
        self.data = self._api.retry_run(self.name)

    def refresh(self) -> None:
        self.data = self._api.get_run(run_id=self.data["id"])

    def why(self) -> wire.Why:
        """Why it waits or failed, or how it is doing."""
        return self._api.why(run_id=self.data["id"])

    def stop(self, abort: bool = False) -> None:
        """Ask it to end, or with `abort`, kill it. It may take a while: see `wait`."""
        # The route goes by name, which a later run may have taken.
        self.refresh()
        if not self.status.is_finished():
            self._api.stop_run(self.name, abort=abort)
            self.refresh()

    def wait(self, timeout: float | None = None) -> RunStatus:
        """Until it has ended. Raises `TimeoutError` after so many seconds."""
        self._until(lambda run: run["status"] in wire.FINISHED, timeout)
        return self.status

    def wait_until_ready(self, timeout: float | None = None) -> bool:
        """Until a service serves what was last applied. False if it or its update has failed."""
        if self.data["service"] is None:
            raise Refused(f'Run "{self.name}" is not a service.')
        self._until(is_settled, timeout)
        return self.data["service"]["rollout"] == "done" and not self.status.is_finished()

    def logs(
        self,
        start_time: datetime | None = None,
        *,
        replica_num: int | None = None,
        job_num: int = 0,
        follow: bool = False,
    ) -> Iterator[bytes]:
        """The output of its latest try so far, or with `follow`, through retries to its end.

        A sweep's is that of each member in turn.
        """
        self.refresh()
        if self.data["sweep"]:
            for member in self.members():
                yield from member.logs(
                    start_time, replica_num=replica_num, job_num=job_num, follow=follow
                )
            self.refresh()
            return
        since = start_time.astimezone().isoformat() if start_time else None
        latest = self.submission(replica_num=replica_num, job_num=job_num)
        if follow:
            follower = Follower(
                self._api, self.data, job_num=job_num, replica_num=replica_num, since=since
            )
            yield from (news for news in follower if isinstance(news, bytes))
            self.data = follower.run
        elif latest:
            yield from (data for data, _ in self._api.output(latest["id"], since=since))

    def submission(
        self, *, replica_num: int | None = None, job_num: int = 0
    ) -> wire.JobSubmission | None:
        """The latest try at a job, or of a service, a live replica. None before the first."""
        submissions = submissions_of(self.data, job_num, replica_num)
        if not submissions and (replica_num or (job_num and self.data["jobs"])):
            what = wire.job_in_words(job_num, replica_num)
            raise NotFound(f'Run "{self.name}" has no {what}.')
        return most_telling(self.data, submissions)

    def _until(self, is_reached: Callable[[wire.Run], bool], timeout: float | None) -> None:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)

        def watch() -> wire.Run:
            left = max(deadline - time.monotonic(), 0)
            return self._api.watch_run(self.data, min(left, _WATCH_SECONDS))

        try:
            patiently(self.refresh, deadline)
            while not is_reached(self.data):
                if time.monotonic() >= deadline:
                    raise TimeoutError(f'Run "{self.name}" is still {self.status}.')
                self.data = patiently(watch, deadline)
        except ServerUnreachable as error:
            if time.monotonic() < deadline:
                raise
            raise TimeoutError(str(error)) from None
