"""A task's `matrix`, and `max_parallel`."""

import asyncio

import pytest

from moorage.control.errors import AlreadyExists, Forbidden, NotFound, Refused
from moorage.server.views.runs import run_view
from moorage.spec.errors import SpecError
from moorage.store import queries
from tests.simulation.promises import Promises
from tests.simulation.world import simulated

THREE = {"SEED": [1, 2, 3]}


async def counts(world, name="tune"):
    sweep = run_view(await world.record(name), world.control)["sweep"]
    return {word: count for word, count in sweep.items() if count and word != "total"}


async def retry(world, name="tune", by=None):
    await world.control.retry_sweep(by or world.caller, name)


@simulated
async def test_members_start_in_order_with_their_variables_and_a_few_at_a_time(world):
    seen = []
    world.machines["local"].on_command = lambda job: seen.append(job.launch.env)
    matrix = {"LR": ["1e-3", "a 'b' ${{ secrets.X }}"], "ON": [True, 2]}
    await world.submit("tune", "sleep 10", matrix=matrix, max_parallel=1)
    await world.pass_time(15)
    assert await counts(world) == {"done": 1, "running": 1, "waiting": 2}
    assert (await world.why("tune_3")).details == (
        "`max_parallel` is 1, with 1 member waiting ahead of it",
    )
    await world.crash_server()
    await world.start_server()
    await world.pass_time(40)
    assert [(env["DSTACK_RUN_NAME"], env["LR"], env["ON"]) for env in seen] == [
        ("tune_0", "1e-3", "true"),
        ("tune_1", "1e-3", "2"),
        ("tune_2", "a 'b' ${{ secrets.X }}", "true"),
        ("tune_3", "a 'b' ${{ secrets.X }}", "2"),
    ]
    assert await world.statuses("tune") == ["done"]


@simulated
async def test_members_wait_for_a_busy_fleet_but_not_for_one_that_is_too_small(world):
    await world.add_fleet("lab", 1, gpus=1)
    await world.submit("tune", "sleep 3000", matrix=THREE, resources={"gpu": 1}, retry=True)
    await world.submit("huge", matrix=THREE, resources={"gpu": 2})
    assert await counts(world, "huge") == {"failed": 3}
    assert not world.plan("huge", matrix=THREE, resources={"gpu": 2}).waits
    assert world.plan("more", matrix=THREE, resources={"gpu": 1}).waits
    await world.pass_time(9100)
    assert await counts(world) == {"done": 3}


@simulated
async def test_only_the_members_that_failed_go_again(world):
    (ann,) = await world.add_users("ann")
    await world.submit("tune", "sleep 5", "exit $CODE", matrix={"CODE": [0, 3, 0, 0]})
    with pytest.raises(Refused, match="has not ended"):
        await retry(world)
    await world.stop("tune_3")
    await world.pass_time(20)
    answer = await world.why("tune")
    assert (answer.summary, *answer.details) == (
        'Sweep "tune" failed. Of 4 members: 2 done, 1 failed, 1 stopped.',
        "tune_1  CODE=3  it exited with status 3",
    )
    with pytest.raises(Forbidden, match="Only admin"):
        await retry(world, by=ann)
    with pytest.raises(Refused, match=r"moorage retry tune$"):
        await retry(world, "tune_1")

    outcomes = await asyncio.gather(retry(world), retry(world), return_exceptions=True)
    assert [type(each) for each in outcomes] == [type(None), Refused]
    assert await counts(world) == {"done": 2, "running": 2}
    await world.pass_time(20)
    assert await counts(world) == {"done": 3, "failed": 1}
    assert sorted(world.commands_run()) == ["tune_0", "tune_1", "tune_1", "tune_2", "tune_3"]


@simulated
async def test_a_stopped_sweep_starts_no_more_and_can_be_resumed(world):
    await world.submit("tune", "trap '' TERM", "sleep 50", matrix=THREE, max_parallel=2)
    await world.pass_time(5)
    await world.stop("tune")
    assert await counts(world) == {"running": 2, "stopped": 1}
    assert await world.statuses("tune") == ["terminating"]
    await world.stop("tune", abort=True)
    await world.pass_time(1)
    assert (await world.record("tune")).run.reason == "aborted_by_user"
    await retry(world)
    await world.pass_time(5)
    Promises(world).memory_is_the_database(await world.store.database.read(queries.live_rows))
    await world.pass_time(120)
    assert await world.statuses("tune") == ["done"]
    with pytest.raises(Refused, match="nothing to retry"):
        await retry(world)


@simulated
async def test_priority_and_max_parallel_change_in_place(world):
    await world.submit("tune", "sleep 50", matrix=THREE | {"A": [1]}, max_parallel=1)
    await world.submit("tune", "sleep 50", matrix=THREE | {"A": [1]}, max_parallel=2, priority=7)
    assert await counts(world) == {"running": 2, "waiting": 1}
    assert {run.priority for run in world.state.runs.values()} == {7}
    with pytest.raises(AlreadyExists, match="Stop it to change: matrix"):
        await world.submit("tune", "sleep 50", matrix={"A": [1]} | THREE)


@simulated
async def test_an_update_in_the_commit_that_ends_the_last_member_does_not_hide_its_ending(world):
    fields = {"matrix": {"SEED": [1]}, "resources": {"gpu": 9}, "retry": True}
    await world.submit("tune", **fields)
    await asyncio.gather(world.stop("tune_0"), world.submit("tune", priority=1, **fields))
    assert await world.statuses("tune") == ["failed"]


@simulated
async def test_a_sweep_is_listed_and_deleted_as_one(world):
    name = "s" * 41
    await world.submit(name, "echo out", matrix=THREE)
    await world.pass_time(5)
    listed = await world.store.database.read(
        queries.list_runs, [world.caller.project.id], queries.Page()
    )
    assert [record.run.name for record in listed] == [name]
    with pytest.raises(SpecError, match="name"):
        await world.submit("tune_0")
    with pytest.raises(Refused, match="only with its sweep"):
        await world.control.delete_runs(world.caller, [f"{name}_1"])
    (attempt,) = (await world.record(f"{name}_1")).attempts
    await world.control.delete_runs(world.caller, [name])
    assert world.store.logs.read(attempt.id, 0, -1) == b""
    with pytest.raises(NotFound):
        await world.record(f"{name}_1")


@simulated
async def test_a_sweep_costs_what_its_members_do(world):
    await world.add_cloud()
    await world.submit("tune", "sleep 600", matrix={"SEED": [1, 2]})
    await world.pass_time(2000)
    whole, *parts = [
        run_view(await world.record(name), world.control)["cost"]
        for name in ("tune", "tune_0", "tune_1")
    ]
    assert whole == pytest.approx(sum(parts), abs=0.0002)
    assert all(parts)
