"""Choosing victims, against a search of every choice."""

import itertools
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.placement.inventory import Holder
from moorage.placement.outcomes import Placed
from moorage.placement.place import place
from moorage.placement.preemption import choose_victims
from moorage.placement.queue import Ticket
from tests.placement.scenes import NOW, fleet, host, inventory, request

GPUS = 4


@st.composite
def loads(draw):
    """For each host, the run in each block. Runs of several nodes take whole hosts."""
    hosts = []
    for number in range(draw(st.integers(1, 3))):
        names = [None, *(f"{number}{letter}" for letter in "abc")]
        shared = st.lists(st.sampled_from(names), min_size=GPUS, max_size=GPUS)
        hosts.append(draw(shared | st.just(["gang"] * GPUS)))
    runs = sorted({name for blocks in hosts for name in blocks if name})
    return hosts, {name: draw(st.sampled_from([0, 1, 5, None])) for name in runs}


def fits(hosts, gone, gpus, nodes):
    return sum(sum(n is None or n in gone for n in blocks) >= gpus for blocks in hosts) >= nodes


@settings(derandomize=True, max_examples=200, deadline=None)
@given(loads(), st.sampled_from([(1, 1), (2, 1), (3, 1), (GPUS, 1), (GPUS, 2), (GPUS, 3)]))
def test_it_takes_the_fewest_that_make_room(load, size):
    (hosts, priorities), (gpus, nodes) = load, size
    empty = [host(gpus=GPUS, blocks=GPUS)] * len(hosts)
    known = inventory(fleet("lab", *empty, placement="cluster", queue={"preemption": True}))
    for each, blocks in zip(list(known.pool("lab").hosts.values()), hosts, strict=True):
        jobs = {n: Holder(n, job_id=n, task_priority=priorities[n]) for n in blocks if n}
        known.put(replace(each, holders={b: jobs[n] for b, n in enumerate(blocks) if n}))
    wanted = request(resources={"gpu": gpus, "cpu": "1.."}, nodes=nodes)
    if isinstance(outcome := place(known, wanted), Placed):
        return

    victims = choose_victims(known, Ticket("", "", "", 5, NOW, wanted), outcome.fleets[0])
    lower = [name for name, priority in priorities.items() if priority in (0, 1)]
    choices = (c for size in range(len(lower) + 1) for c in itertools.combinations(lower, size))
    fewest = next((choice for choice in choices if fits(hosts, choice, gpus, nodes)), ())
    assert (len(victims), set(victims) <= set(lower)) == (len(fewest), True)
    assert fits(hosts, victims, gpus, nodes) == bool(fewest)
