"""From the replicas that a service has, to those that it should have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moorage.model.attempt import Attempt


@dataclass(frozen=True, slots=True)
class Steps:
    start: tuple[str, ...] = ()
    """The group of each new replica."""
    stop: tuple[Attempt, ...] = ()


def next_steps(
    wanted: Mapping[str, int], unfinished: Sequence[Attempt], deployment_num: int
) -> Steps:
    """An outdated replica serves until its successor does, with one extra replica at a time."""
    start: list[str] = []
    stop: list[Attempt] = []
    extra = 1
    for group, count in wanted.items():
        members = sorted((each for each in unfinished if each.group == group), key=_dispensability)
        outdated = [each for each in members if each.deployment_num != deployment_num]
        current = [a for a in members if a.deployment_num == deployment_num and a.reason is None]
        uncovered = max(count - sum(each.is_serving for each in current), 0)
        kept = [each for each in outdated if each.is_serving][:uncovered]
        stop += current[count:] + outdated[len(kept) :]

        missing = count - len(current)
        if kept:
            missing = min(missing, missing + extra - len(outdated))
            extra = 0
        start += [group] * missing

    # A group that was removed stands in for what the others lack, and gives up room as they grow.
    serving = Counter(each.group for each in unfinished if each.is_serving)
    lacking = sum(max(count - serving[group], 0) for group, count in wanted.items())
    removed = sorted((a for a in unfinished if a.group not in wanted), key=_dispensability)
    stop += removed[min(lacking, sum(each.is_serving for each in removed)) :]
    return Steps(tuple(start), tuple(each for each in stop if each.reason is None))


def _dispensability(replica: Attempt) -> tuple[bool, bool, bool, int]:
    has_yet_to = (not replica.is_serving, replica.started_at is None, replica.seat is None)
    return (*has_yet_to, replica.replica_num)
