"""A run's `retry`, with its defaults filled in."""

from dataclasses import dataclass
from datetime import timedelta
from typing import get_args

from moorage.spec.profiles import Retry, RetryEvent

_ALL_EVENTS = get_args(RetryEvent)
_DEFAULT_DURATION = timedelta(hours=1)
_WAITS_SECONDS = (15, 30, 60, 120, 300, 600)
LONGEST_WAIT = timedelta(seconds=_WAITS_SECONDS[-1])


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    events: tuple[str, ...]
    duration: timedelta
    duration_is_stated: bool


def retry_policy(retry: Retry | bool | None) -> RetryPolicy | None:
    if not retry:
        return None
    if retry is True:
        return RetryPolicy(_ALL_EVENTS, _DEFAULT_DURATION, duration_is_stated=False)
    return RetryPolicy(
        events=retry.on_events or _ALL_EVENTS,
        duration=_DEFAULT_DURATION if retry.duration is None else timedelta(seconds=retry.duration),
        duration_is_stated=retry.duration is not None,
    )


def wait_before_retry(failures: int) -> timedelta:
    return timedelta(seconds=_WAITS_SECONDS[min(failures, len(_WAITS_SECONDS)) - 1])
