"""Each check of a chaos run notices its fault, and no other check takes the blame."""

import json
from dataclasses import replace

import pytest

from tests.chaos.checks import CHECKS
from tests.chaos.evidence import Attempt, Evidence, Fault, Life, Order, Request, read_ledger
from tests.chaos.job import lines_of

LOST, UNTRUE, TWICE, SHARED, OUTPUT, REQUESTS = CHECKS

ORDER = Order("train", gpus=1)
ATTEMPT = Attempt("a", "train", (0, 0), "host-1", 0, 10, "done_by_runner", 0, lines_of("a", 0, 3))
LIFE = Life("a", 1, 9, ["gpu-0"], lines=3, exit_status=0, served=["/1"])
WELL = Evidence([ORDER], {"train": "done"}, [ATTEMPT], [LIFE], [], [Request("/1", 2, 200, "/1")])

CUT_OFF = replace(ATTEMPT, reason="instance_unreachable", exit_status=None, output=b"000000 a")
HOST_LOST = {"statuses": {"train": "failed"}, "attempts": [CUT_OFF]}
NEXT = replace(ATTEMPT, id="b", output=b"")
NEXT_LIFE = Life("b", 9, 12, ["gpu-0"], exit_status=0)
TWO_TRIES = {"attempts": [ATTEMPT, NEXT], "lives": [LIFE, NEXT_LIFE]}
RETRIES = {"orders": [replace(ORDER, retries=True)]}


def attempt(**changes):
    return {"attempts": [replace(ATTEMPT, **changes)]}


def life(**changes):
    return {"lives": [replace(LIFE, **changes)]}


def cut(place, began, ended):
    return {"faults": [Fault("host cut", place, began, ended)]}


CASES = {
    "all is well": ({}, []),
    "an accepted run is forgotten": ({"orders": [ORDER, Order("other")]}, [LOST]),
    "an unanswered one may be": ({"orders": [ORDER, Order("other", is_accepted=False)]}, []),
    "a run never ends": ({"statuses": {"train": "running"}}, [LOST]),
    "a job is lost with its host": (HOST_LOST | cut("host-1", 5, 20), []),
    "and is not retried as asked": (HOST_LOST | cut("host-1", 5, 20) | RETRIES, [LOST]),
    "another host is no excuse": (HOST_LOST | cut("host-2", 5, 20), [LOST, UNTRUE, OUTPUT]),
    "nor is a later fault": (HOST_LOST | cut("host-1", 11, 20), [LOST, UNTRUE, OUTPUT]),
    "a failure is called done": (life(exit_status=3), [UNTRUE]),
    "even under a fault": (life(exit_status=3) | cut("host-1", 5, 20), [UNTRUE]),
    "a job that ran is said to have found no room": (
        attempt(reason="failed_to_start_due_to_no_capacity", exit_status=None),
        [UNTRUE],
    ),
    "an attempt starts twice": ({"lives": [LIFE, replace(LIFE, began=9, served=[])]}, [TWICE]),
    "a job runs without a record": ({"lives": [LIFE, NEXT_LIFE]}, [TWICE]),
    "a job runs again unasked": (TWO_TRIES, [TWICE]),
    "a retry follows on the same GPU": (TWO_TRIES | RETRIES, []),
    "a GPU is given away too soon": (
        TWO_TRIES | RETRIES | {"lives": [LIFE, replace(NEXT_LIFE, began=8)]},
        [SHARED],
    ),
    "a job sees no GPU": (life(gpus=[]), [SHARED]),
    "output lacks its end": (attempt(output=lines_of("a", 0, 2)), [OUTPUT]),
    "output has a gap": (attempt(output=lines_of("a", 0, 1) + lines_of("a", 2, 2)), [OUTPUT]),
    "output is repeated": (attempt(output=ATTEMPT.output * 2), [OUTPUT]),
    "a request is served twice": (life(served=["/1", "/1"]), [REQUESTS]),
    "a request gets another's answer": ({"requests": [Request("/1", 2, 200, "/2")]}, [REQUESTS]),
}


@pytest.mark.parametrize(("changes", "expected"), CASES.values(), ids=list(CASES))
def test_checks(changes, expected):
    seen = replace(WELL, **changes)
    assert [title for title, check in CHECKS.items() if check(seen).faults] == expected


def test_each_start_in_the_ledger_is_a_life():
    entries = [
        {"kind": "start", "at": 1, "gpus": ["gpu-0"]},
        {"kind": "request", "at": 2, "path": "/1"},
        {"kind": "beat", "at": 3, "lines": 3},
        {"kind": "end", "at": 9, "exit_status": 0},
        {"kind": "start", "at": 20, "gpus": []},
    ]
    lines = [json.dumps({"attempt": "a", **entry}) for entry in entries]
    assert read_ledger(lines) == [LIFE, Life("a", 20, 20, [])]
