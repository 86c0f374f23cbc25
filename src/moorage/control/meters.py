"""Counts and times since the server started. They are plain numbers, cheap enough for any path."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from moorage.model.attempt import Attempt
from moorage.model.change import Change
from moorage.model.run import Run, RunStatus

_STEP_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_REPLY_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 60, 300)
_WAIT_SECONDS = (0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)


class Histogram:
    def __init__(self, bounds_seconds: Sequence[float]) -> None:
        self.bounds_seconds = bounds_seconds
        self.counts = [0] * (len(bounds_seconds) + 1)
        """Up to each bound from the one before, and then beyond the last."""
        self.total_seconds = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds_seconds, seconds)] += 1
        self.total_seconds += seconds


class Meters:
    def __init__(self) -> None:
        self.cycles = Histogram(_STEP_SECONDS)
        self.commits = Histogram(_STEP_SECONDS)
        self.failed_commits = 0
        self.waits = Histogram(_WAIT_SECONDS)
        self.finished_runs: Counter[tuple[str, RunStatus]] = Counter()
        """By the project's id."""
        self.reply_times = Histogram(_REPLY_SECONDS)
        self.replies: Counter[int] = Counter()
        """Replicas' own, by the first digit of the status."""
        self.declined: Counter[int] = Counter()
        """The proxy's own, by status."""

    def count(self, change: Change) -> None:
        """One that has been committed."""
        match change.before, change.after:
            case (None | Run(finished_at=None), Run() as run) if run.is_finished:
                self.finished_runs[run.project_id, run.status] += 1
            case (None | Attempt(seat=None), Attempt(job_num=0) as attempt) if attempt.seat:
                self.waits.observe((attempt.seat.taken_at - attempt.submitted_at).total_seconds())
