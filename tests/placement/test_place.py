"""Placing on fleets of hosts. A host has 8 cores unless it says otherwise, and 16GB for each."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.model.fleet import InstanceStatus
from moorage.model.refusal import Refusal
from moorage.model.rental import Rental
from moorage.placement.explain import explain
from moorage.placement.outcomes import Placed
from moorage.placement.place import place
from tests.placement.scenes import fleet, gist, host, inventory, request

CLUSTER = {"placement": "cluster"}


def gpus(spec, **fields):
    return {"resources": {"gpu": spec, "cpu": "1.."}, **fields}


def quad(held=""):
    return host(gpus=4, blocks=4, held=held)


CASES = {
    "takes the fewest blocks that satisfy it": ([quad()], gpus("2..4"), [("lab-0", [0, 1])]),
    "counts every resource in them": (
        [quad()],
        {"resources": {"gpu": "1..", "memory": "70GB.."}},
        [("lab-0", [0, 1, 2])],
    ),
    "fills the fullest host that has room": (
        [quad(), quad("a.b."), quad("aa.b"), quad("a")],
        gpus(2),
        [("lab-1", [1, 3])],
    ),
    "keeps the larger of two idle hosts": ([host(16), host(8)], {}, [("lab-1", [0])]),
    "spares GPUs that it doesn't need": ([quad("a"), host()], {}, [("lab-1", [0])]),
    "gpu: 0 rules out hosts that have them": ([host(gpus=1)], gpus(0), "never"),
    "a single value is exact": ([host(gpus=4)], gpus(1), "never"),
    "a name never matches a longer one": ([host(gpus=1, model="L40")], gpus("L4"), "never"),
    "any of several names will do": ([host(gpus=1, model="L4")], gpus("A10,l4"), [("lab-0", [0])]),
    "auto gives each block a GPU": ([host(12, 8, blocks="auto")], gpus(1), [("lab-0", [0])]),
    "auto gives each block a core": ([host(6, 8, blocks="auto")], gpus("1.."), [("lab-0", [0])]),
    "blocks may share a core": ([host(2, 4, blocks=4, held="aaa")], gpus(1), [("lab-0", [3])]),
    "a node takes a whole idle host": (
        [quad("a"), quad(), quad()],
        gpus("1..", nodes=2),
        [("lab-1", [0, 1, 2, 3]), ("lab-2", [0, 1, 2, 3])],
    ),
    "a group that would take any host leaves the one that another needs": (
        [host(2, gpus=1), host(8, gpus=2)],
        {"groups": [{"commands": ["a"]}, {"commands": ["b"], "resources": {"gpu": 1}}]},
        [("lab-1", [0]), ("lab-0", [0])],
    ),
    "all nodes or none": ([host(), host(held="a")], {"nodes": 2}, "busy"),
    "waits for a job that is stopping": ([host(), host(held="A")], {"nodes": 2}, "releasing"),
    "not on an unreachable host": ([host(held="A", fault="down")], {}, "busy"),
    "waits for a host that is being set up": (
        [host(hardware=None, status=InstanceStatus.PROVISIONING)],
        {},
        "releasing",
    ),
    "not for one that never answered": ([host(hardware=None, fault="down")], {}, "never"),
    "passes over a drained host": ([host(is_drained=True), host()], {}, [("lab-1", [0])]),
    "instances by name": ([host(), host()], {"instances": ["lab-1"]}, [("lab-1", [0])]),
    "instances by address": (
        [host(), host()],
        {"instances": [{"hostname": "lab-1"}]},
        [("lab-1", [0])],
    ),
    "instances by number": (
        [host(), host(held="a")],
        {"instances": [{"fleet": "lab", "instance": 1}]},
        "busy",
    ),
    "other fleets": ([host()], {"fleets": ["other"]}, "never"),
    "other backends": ([host()], {"backends": ["aws"]}, "never"),
    "other regions": ([host()], {"regions": ["eu"]}, "never"),
    "other types": ([host()], {"instance_types": ["p5"]}, "never"),
    "spot only": ([host()], {"spot_policy": "spot"}, "never"),
    "the default image is not for ARM": ([host(but={"arch": "arm"})], {}, "never"),
    "an image may be": ([host(but={"arch": "arm"})], {"image": "a"}, [("lab-0", [0])]),
}


@pytest.mark.parametrize(("hosts", "fields", "expected"), CASES.values(), ids=list(CASES))
def test_in_one_fleet(hosts, fields, expected):
    assert gist(place(inventory(fleet("lab", *hosts, **CLUSTER)), request(**fields))) == expected


WORDS = {
    "two idle hosts in two fleets are not two nodes": (
        [fleet("a", host(), **CLUSTER), fleet("b", host(), host())],
        {"nodes": 2},
        """no fleet could hold it, even when empty
  fleet "a" has 1 instance, which could hold 1 of the 2 nodes
  fleet "b" lacks `placement: cluster`, which a task of several nodes needs
If its hosts share a network, give "b" `placement: cluster`.""",
    ),
    "hosts are counted by cause": (
        [fleet("a", host(), host(), host(gpus=8, model="L4"))],
        gpus("H100:8"),
        """no fleet could hold it, even when empty
  fleet "a", 2 instances: asks for gpu H100:8, has no GPU
  fleet "a", 1 instance: asks for gpu H100:8, has L4:80GB:8
Ask for less, or add a fleet that has what it needs.""",
    ),
    "a host that is too large": (
        [fleet("a", host(gpus=8))],
        gpus(1),
        """no fleet could hold it, even when empty
  fleet "a", 1 instance: asks for gpu 1, has H100:80GB:8
A single value is exact. Ask for a range, such as `1..`, or divide the hosts with `blocks`.""",
    ),
    "an image is never run bare": (
        [fleet("a", host(but={"engine_fault": "Docker is not installed"}), runtime="process")],
        {"image": "ubuntu"},
        """no fleet could hold it, even when empty
  fleet "a", 1 instance: asks for a container engine, has none (Docker is not installed)
Ask for less, or add a fleet that has what it needs.""",
    ),
    "a process has no user of its own": (
        [fleet("a", host(), runtime="process")],
        {"user": "me"},
        """no fleet could hold it, even when empty
  fleet "a" runs a job without `image` as a plain process, which can't have `user`
Set `image`.""",
    ),
    "who holds the room": (
        [fleet("a", quad("xxy."), quad("Xzzz"))],
        gpus(2),
        """it needs 1 instance with room, and fleet "a" has 0
  a-0  1 of 4 blocks free (run "x" holds 2, run "y" holds 1)
  a-1  0 of 4 blocks free (run "z" holds 3, run "x" is giving up 1)
To wait for room, add `retry: {on_events: [no-capacity]}` to the run.""",
    ),
}


@pytest.mark.parametrize(("fleets", "fields", "expected"), WORDS.values(), ids=list(WORDS))
def test_explanation(fleets, fields, expected):
    blocked = place(inventory(*fleets), request(**fields))
    assert explain(blocked, {}, waits=False).as_text() == expected


LAUNCHING = host(status=InstanceStatus.PROVISIONING, rental=Rental())
IN_DOUBT = "its launch is still out, to a place that has just refused another"
AFTER_REFUSALS = {
    "a launch that may be refused too": (
        [LAUNCHING],
        {},
        ["remote"],
        f"""it needs 1 instance with room, and fleet "a" has 0
  a-0  {IN_DOUBT}
It starts as soon as the jobs that are stopping, or the new instances, are done.""",
    ),
    "such a launch is no matter of ports": (
        [LAUNCHING, host(held="x")],
        {"nodes": 2},
        ["remote"],
        f"""it needs 2 idle instances, and fleet "a" has 0
  a-0  {IN_DOUBT}
  a-1  0 of 1 blocks free (run "x" holds 1)
It starts by itself when there is room. To make room, stop a run: moorage stop x""",
    ),
    "a host that is merely full counts, even if it is not named": (
        [*[host()] * 5, host(held="x")],
        {},
        [f"a-{num}" for num in range(5)],
        'it needs 1 instance with room, and fleet "a" has 0\n'
        + "".join(f"  a-{num}  could not start it: No.\n" for num in range(5))
        + '  and 1 more instance of fleet "a"\n'
        + "It starts by itself when there is room."
        + " To see what is wrong with the instances: moorage fleet get a",
    ),
}


@pytest.mark.parametrize(
    ("hosts", "fields", "places", "expected"), AFTER_REFUSALS.values(), ids=list(AFTER_REFUSALS)
)
def test_explanation_after_refusals(hosts, fields, places, expected):
    refused = replace(request(**fields), refusals=tuple(Refusal(each, "No.") for each in places))
    blocked = place(inventory(fleet("a", *hosts, **CLUSTER)), refused)
    assert explain(blocked, {}, waits=True).as_text() == expected


@st.composite
def small_hosts(draw):
    """GPUs, and who holds each block."""
    cards = draw(st.sampled_from([1, 2, 4]))
    blocks = draw(st.sampled_from([1, cards]))
    return cards, draw(st.text("....aA", min_size=blocks, max_size=blocks))


def by_brute_force(fleets, jobs, usable):
    """Whether any choice of hosts works, counting the blocks that are marked as in `usable`."""

    def suits(machine, least, most):
        cards, held = machine
        free = sum(mark in usable for mark in held)
        counts = range(len(held) if len(jobs) > 1 else 1, free + 1)
        return any(least <= count * cards // len(held) <= most for count in counts)

    return any(
        all(suits(machine, *job) for machine, job in zip(choice, jobs, strict=True))
        for machines in fleets
        for choice in itertools.permutations(machines, len(jobs))
    )


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.lists(small_hosts(), min_size=1, max_size=5), min_size=1, max_size=2),
    st.lists(st.sampled_from([(1, 1), (1, 4), (2, 2), (2, 4), (3, 4)]), min_size=1, max_size=3),
)
def test_place_agrees_with_a_search_of_every_choice(fleets, jobs):
    built = [
        fleet(
            f"f{n}", *(host(gpus=g, blocks=len(held), held=held) for g, held in machines), **CLUSTER
        )
        for n, machines in enumerate(fleets)
    ]
    groups = [{"commands": ["a"], **gpus(f"{least}..{most}")} for least, most in jobs]
    outcome = place(inventory(*built), request(groups=groups))

    horizons = {"placed": ".", "releasing": ".A", "busy": ".Aa"}
    found = (
        verdict for verdict, usable in horizons.items() if by_brute_force(fleets, jobs, usable)
    )
    assert ("placed" if isinstance(outcome, Placed) else gist(outcome)) == next(found, "never")
    if isinstance(outcome, Placed):
        assert len({pick.instance.id for pick in outcome.picks}) == len(jobs)
        for pick, (least, most) in zip(outcome.picks, jobs, strict=True):
            cards, held = fleets[int(outcome.fleet.name[1])][pick.instance.num]
            assert {held[block] for block in pick.blocks} == {"."}
            assert least <= len(pick.blocks) * cards // len(held) <= most
