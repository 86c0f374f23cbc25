from contextlib import aclosing

import pytest

from moorage.backends.executor import Unreachable
from moorage.backends.kubernetes.watch import Deleted, ListBegins, ListEnds, Put, watch
from tests.backends.kubernetes.scripted import lines, refusal, scripted

BEGINS, ENDS = ListBegins(), ListEnds()
DENIAL = 'User "me" cannot watch resource "pods" in API group "" at the cluster scope'


def item(version):
    return {"metadata": {"resourceVersion": str(version)}}


def page(version, *items, more=""):
    return {"metadata": {"resourceVersion": str(version), "continue": more}, "items": items}


A, B, C = item(1), item(6), item(7)
# The server's answers, the events that they give, and what was asked for.
CASES = {
    "an empty page is not the last": (
        [page(5, A, more="x"), page(5, more="y"), page(5, B), lines(("DELETED", A))],
        [BEGINS, Put(A), Put(B), ENDS, Deleted(A)],
        ["list", "x", "y", "5"],
    ),
    "a dropped watch resumes after the last whole line": (
        [page(5), lines(("ADDED", B), then=b'{"type": "AD'), lines(("ADDED", C))],
        [BEGINS, ENDS, Put(B), Put(C)],
        ["list", "5", "6"],
    ),
    "a bookmark only moves the version": (
        [page(5), lines(("BOOKMARK", B)), lines(("MODIFIED", C))],
        [BEGINS, ENDS, Put(C)],
        ["list", "5", "6"],
    ),
    "410 inside the stream": (
        [page(5, A), lines(("ERROR", {"code": 410})), page(9)],
        [BEGINS, Put(A), ENDS, BEGINS, ENDS],
        ["list", "5", "list"],
    ),
    "410 as the answer": (
        [page(5), refusal(410), page(9)],
        [BEGINS, ENDS, BEGINS, ENDS],
        ["list", "5", "list"],
    ),
    "a version from the future": (
        [page(5), refusal(504), page(2)],
        [BEGINS, ENDS, BEGINS, ENDS],
        ["list", "5", "list"],
    ),
    "a list that breaks off begins again": (
        [page(5, A, more="x"), refusal(503), page(9, B)],
        [BEGINS, Put(A), BEGINS, Put(B), ENDS],
        ["list", "x", "list"],
    ),
    "a server that is starting": (
        [page(5), refusal(429, retry_after=0), refusal(403, DENIAL), lines(("ADDED", B))],
        [BEGINS, ENDS, Put(B)],
        ["list", "5", "5", "5"],
    ),
}


@pytest.mark.parametrize(("answers", "expected", "asked"), CASES.values(), ids=list(CASES))
async def test_events(answers, expected, asked):
    async with (
        scripted(*answers) as (api, requests),
        aclosing(watch(api, "/pods", {"labelSelector": "ours"})) as events,
    ):
        assert [await anext(events) for _ in expected] == expected
    queries = [request.query for request in requests]
    assert [q.get("resourceVersion") or q.get("continue", "list") for q in queries] == asked
    assert {query["labelSelector"] for query in queries} == {"ours"}


async def test_a_server_that_stays_away():
    async with scripted(page(5)) as (api, _):
        with pytest.raises(Unreachable, match="is overloaded or starting"):
            _ = [event async for event in watch(api, "/pods", patience_seconds=0.1)]


async def test_a_first_refusal_is_reported_at_once():
    async with scripted(refusal(404, "no such path")) as (api, _):
        with pytest.raises(Unreachable, match="The cluster refuses to list pods: no such path"):
            await anext(watch(api, "/pods"))
