"""Commands that queue up share a commit, and not their failures."""

import asyncio

import pytest

from moorage.control import runs
from moorage.model.fleet import Allocation
from moorage.store.errors import StoreError
from tests.simulation.world import simulated, task


@simulated
async def test_a_command_that_fails_is_taken_back_alone(world):
    def submit_then_fail(tx):
        runs.submit(tx, world.caller, task("undone"))
        raise ValueError("no")

    outcomes = await asyncio.gather(
        world.submit("before", "sleep 9"),
        world.write(submit_then_fail),
        world.submit("after", "sleep 9"),
        return_exceptions=True,
    )
    assert [type(outcome).__name__ for outcome in outcomes] == ["Run", "ValueError", "Run"]
    assert [run.name for run in world.state.runs.values()] == ["before", "after"]


@simulated
async def test_a_commit_that_the_database_refuses_changes_nothing_and_the_server_goes_on(world):
    def book_nowhere(tx):
        runs.submit(tx, world.caller, task("undone"))
        tx.add(Allocation("no such instance", 0, "no such attempt"))

    with pytest.raises(StoreError, match=r"(?i)foreign key"):
        await world.write(book_nowhere)
    assert (world.state.runs, world.state.attempts) == ({}, {})
    await world.submit("later")
    await world.pass_time(1)
    assert await world.statuses("later") == ["done"]
