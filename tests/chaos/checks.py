"""Pure judgements of the evidence. Each says what it counted, and what is wrong."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from moorage.model.attempt import AttemptReason
from tests.chaos.evidence import Attempt, Evidence
from tests.chaos.job import lines_of

_EXITED = ("done_by_runner", "container_exited_with_error")
_STOPPED = (
    *("terminated_by_user", "aborted_by_user", "terminated_by_server"),
    *("scaled_down", "preempted", "max_duration_exceeded"),
)


@dataclass(frozen=True)
class Finding:
    counted: str
    faults: list[str]


def no_run_was_lost(seen: Evidence) -> Finding:
    harmed = {attempt.run for attempt in seen.attempts if _was_harmed(attempt, seen)}
    known = [order for order in seen.orders if order.is_accepted or order.name in seen.statuses]
    faults = []
    for order in known:
        status = seen.statuses.get(order.name, "unknown to the server")
        is_excused = status == "failed" and not order.retries and order.name in harmed
        if status != order.outcome and not is_excused:
            faults.append(f"{order.name} is {status}, not {order.outcome}")
    statuses = Counter(seen.statuses.values()).most_common()
    return Finding(f"{len(known)} runs: {', '.join(f'{n} {s}' for s, n in statuses)}", faults)


def every_ending_is_true(seen: Evidence) -> Finding:
    """An exit is the job's own, and no job is lost but to a fault of its own machine."""
    lives = {life.attempt: life for life in seen.lives}
    faults, harmed = [], 0
    for attempt in seen.attempts:
        life = lives.get(attempt.id)
        if attempt.reason in _STOPPED or (
            attempt.reason == AttemptReason.NO_CAPACITY and life is None
        ):
            continue
        if attempt.reason in _EXITED and life and life.exit_status == attempt.exit_status:
            continue
        if _was_harmed(attempt, seen):
            harmed += 1
        else:
            truth = f"says {life.exit_status}" if life else "has no start"
            told = f"{attempt.reason} ({attempt.exit_status}), and the ledger {truth}"
            faults.append(f"{_name(attempt)} ended as {told}. {attempt.message}".strip())
    return Finding(f"{len(seen.attempts)} attempts, {harmed} lost with their machine", faults)


def nothing_ran_twice(seen: Evidence) -> Finding:
    """Nor unasked: a job starts again only under `retry`, or after a preemption."""
    starts = Counter(life.attempt for life in seen.lives)
    faults = [f"{attempt} started {n} times" for attempt, n in starts.items() if n > 1]
    unknown = starts.keys() - {attempt.id for attempt in seen.attempts}
    faults += [f"{attempt} ran, and the server has no record of it" for attempt in sorted(unknown)]
    once = {order.name for order in seen.orders if not order.retries}
    tries = Counter(
        (attempt.run, attempt.job)
        for attempt in seen.attempts
        if attempt.id in starts and attempt.run in once and attempt.reason != "preempted"
    )
    faults += [f"{run} has no retry, and ran {n} times" for (run, _), n in tries.items() if n > 1]
    return Finding(f"{len(seen.lives)} starts", faults)


def no_gpu_was_shared(seen: Evidence) -> Finding:
    asked = {order.name: order.gpus for order in seen.orders}
    needs = {attempt.id: asked[attempt.run] for attempt in seen.attempts}
    faults, holders = [], defaultdict(list)
    for life in seen.lives:
        if len(life.gpus) < needs.get(life.attempt, 0):
            faults.append(f"{life.attempt} saw {len(life.gpus)} of its {needs[life.attempt]} GPUs")
        for gpu in life.gpus:
            holders[gpu].append(life)
    faults += [
        f"{one.attempt} and {other.attempt} both held {gpu}"
        for gpu, lives in holders.items()
        for one, other in combinations(lives, 2)
        if one.began < other.last_seen and other.began < one.last_seen
    ]
    return Finding(f"{sum(map(len, holders.values()))} holdings of {len(holders)} GPUs", faults)


def output_is_whole(seen: Evidence) -> Finding:
    """Only that of a job whose machine was lost may lack its end."""
    lives = {life.attempt: life for life in seen.lives}
    faults, short = [], 0
    for attempt in seen.attempts:
        life, output = lives.get(attempt.id), attempt.output
        printed = len(lines_of(attempt.id, 0, life.lines)) if life else 0
        # A job that is killed may have printed more than it had time to note.
        is_exact = life is None or life.exit_status is not None
        expected = lines_of(attempt.id, 0, output.count(b"\n") + 1)
        if not expected.startswith(output) or (is_exact and len(output) > printed):
            faults.append(f"{_name(attempt)} has output that it did not print")
        elif len(output) < printed and _was_harmed(attempt, seen):
            short += 1
        elif len(output) < printed:
            faults.append(f"{_name(attempt)} has {len(output)} of its {printed} bytes")
    size = sum(len(attempt.output) for attempt in seen.attempts)
    return Finding(f"{size / 1e6:.1f} MB; {short} logs cut short with their machine", faults)


def each_request_was_served_once(seen: Evidence) -> Finding:
    served = Counter(path for life in seen.lives for path in life.served)
    answered = [request for request in seen.requests if request.status == 200]
    faults = [f"POST {path} was served {n} times" for path, n in served.items() if n > 1]
    faults += [
        f"POST {request.path} got an answer that no replica gave it"
        for request in answered
        if request.body != request.path or request.path not in served
    ]
    statuses = Counter(request.status or "no answer" for request in seen.requests).most_common()
    return Finding(", ".join(f"{n} got {status}" for status, n in statuses), faults)


CHECKS = {
    "No accepted run was lost": no_run_was_lost,
    "Every ending is true": every_ending_is_true,
    "Nothing ran twice": nothing_ran_twice,
    "No GPU was shared": no_gpu_was_shared,
    "Output is whole": output_is_whole,
    "No request was served twice": each_request_was_served_once,
}


def _was_harmed(attempt: Attempt, seen: Evidence) -> bool:
    """Its machine was cut off or rebooted under it, and nobody saw it exit."""
    return attempt.exit_status is None and any(
        fault.place == attempt.place
        and fault.began <= attempt.finished_at
        and attempt.submitted_at <= fault.ended
        for fault in seen.faults
    )


def _name(attempt: Attempt) -> str:
    return f"{attempt.id} of {attempt.run}"
