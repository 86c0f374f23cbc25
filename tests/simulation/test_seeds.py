"""SEEDS=500 plays the first 500 seeds, and SEEDS=17-17 replays one."""

import os

import pytest

from tests.simulation.contention import Contention
from tests.simulation.scenario import play
from tests.simulation.succession import Succession

_FIRST, _, _LAST = os.environ.get(
    "SEEDS", "40" if os.environ.get("LABS") == "1" else "8"
).partition("-")
SEEDS = range(int(_FIRST), int(_LAST) + 1) if _LAST else range(int(_FIRST))
# Seeds that have found a fault, in the product or in a checker.
TROUBLED = (
    *(581, 674),  # The first of a service's replicas is replaced while another's host is down.
    2220,  # A run waits for a launch in one fleet, and could buy instances in another.
    *(2371, 3351, 4357),  # The server stops while a link reports its host as down.
    3158,  # A job mounts a volume on a machine that is being taken back.
    4281,  # Two runs of a user may use different fleets, in which that user's shares differ.
)
CONTESTED = (
    *(5033, 5093, 5305, 5361),  # A pod that is already on its way takes reserved room.
    6086,  # An older run comes out from under its quota.
    6226,  # The server crashes between a job's placement and its start.
)


@pytest.mark.parametrize("seed", dict.fromkeys([*SEEDS, *TROUBLED]))
def test_no_promise_is_broken(seed):
    assert all(record.run.is_finished for record in play(seed))


@pytest.mark.parametrize("seed", dict.fromkeys([*SEEDS, *CONTESTED]))
def test_no_rule_of_the_queue_is_broken(seed):
    assert all(record.run.is_finished for record in play(seed, Contention))


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 5, 10)])
def test_no_rule_of_sweeps_and_pipelines_is_broken(seed):
    assert all(record.run.is_finished for record in play(seed, Succession))


def test_a_seed_replays_exactly():
    assert play(1) == play(1)
