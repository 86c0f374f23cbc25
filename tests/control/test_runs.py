"""Runs on one simulated machine of two cores, from submission to the end."""

from datetime import timedelta

import pytest

from moorage.backends.executor import Launch
from moorage.control.errors import AlreadyExists
from moorage.placement.outcomes import Placed, Verdict
from moorage.store import queries
from tests.simulation.virtual_time import START
from tests.simulation.world import simulated

WHOLE = {"resources": {"cpu": 2}}
NO_CAPACITY = {"on_events": ["no-capacity"]}


@simulated
async def test_p6_equal_tasks_start_in_the_order_submitted(world):
    await world.submit("hog", "sleep 60", **WHOLE)
    names = [f"task-{number}" for number in range(15)]
    for name in names:
        await world.submit(name, "sleep 3", retry=NO_CAPACITY, **WHOLE)
        await world.pass_time(1)
    await world.pass_time(100)
    assert world.commands_run() == ["hog", *names]


@simulated
async def test_l7_the_retry_window_opens_at_the_scheduled_time(world):
    await world.submit("hog", f"sleep {62 * 60}", **WHOLE)
    retry = NO_CAPACITY | {"duration": "5m"}
    await world.submit("nightly", "echo ran", schedule={"cron": "0 1 * * *"}, retry=retry)
    assert (await world.why("nightly")).summary == (
        'Run "nightly" is scheduled to start in 59m 59s, at 2030-01-01 01:00:00 UTC.'
    )
    await world.pass_time(61 * 60)
    assert await world.statuses("nightly") == ["submitted"]
    await world.pass_time(2 * 60)
    assert await world.output("nightly") == [b"ran\n"]
    assert (await world.record("nightly")).run.due_at == START + timedelta(days=1, hours=1)


@simulated
async def test_a_higher_priority_goes_first_and_can_be_raised_in_place(world):
    await world.submit("hog", "sleep 60", **WHOLE)
    for name, priority in (("raised", 0), ("low", 0), ("high", 5), ("raised", 9)):
        await world.submit(name, priority=priority, **WHOLE)
    await world.pass_time(70)
    assert world.commands_run() == ["hog", "raised", "high", "low"]


@simulated
async def test_small_runs_do_not_starve_a_large_one(world):
    await world.submit("one", "sleep 10")
    await world.submit("large", **WHOLE)
    await world.submit("small", "sleep 100")
    assert (await world.why("small")).details == (
        'local-0  0 of 2 cores free (run "one" holds 1, run "large", ahead in the queue, keeps 1)',
        "1 run ahead of it",
        'There is no estimate of its start, since run "one" has no `max_duration`',
    )
    await world.pass_time(20)
    assert world.commands_run() == ["one", "large", "small"]


@simulated
async def test_a_run_that_can_never_fit_holds_up_nobody_and_gives_up_on_time(world):
    await world.submit("huge", resources={"cpu": 3}, retry=NO_CAPACITY | {"duration": "5m"})
    await world.submit("small")
    await world.pass_time(299)
    assert await world.statuses("huge", "small") == ["submitted", "done"]
    await world.pass_time(2)
    assert (await world.record("huge")).run.reason == "retry_limit_exceeded"
    assert (await world.why("huge")).next_step == "To wait longer, raise `retry.duration`."


@simulated
async def test_retry_with_no_duration_keeps_its_place_in_a_queue(world):
    await world.submit("hog", "sleep 9000", **WHOLE)
    await world.submit("patient", retry=True)
    await world.pass_time(9001)
    assert await world.statuses("patient") == ["done"]


@simulated
async def test_waiting_writes_nothing(world):
    await world.submit("hog", "sleep 9000", **WHOLE)
    await world.submit("patient")
    await world.pass_time(1)
    before = await world.store.database.read(queries.live_rows)
    await world.pass_time(8000)
    assert await world.store.database.read(queries.live_rows) == before


RETRIES = {
    "backs off until a wait would pass the duration": (
        {"on_events": ["error"], "duration": "1m"},
        [0, 15, 45, 105],
        "retry_limit_exceeded",
    ),
    "covers only its events": (NO_CAPACITY, [0], "job_failed"),
    "is off by default": (None, [0], "job_failed"),
}


@pytest.mark.parametrize(("retry", "seconds", "reason"), RETRIES.values(), ids=list(RETRIES))
@simulated
async def test_retry(world, retry, seconds, reason):
    await world.submit("flaky", "exit 1", retry=retry)
    await world.pass_time(3600)
    record = await world.record("flaky")
    waited = [attempt.submitted_at - record.run.submitted_at for attempt in record.attempts]
    assert ([round(each.total_seconds()) for each in waited], record.run.reason) == (
        seconds,
        reason,
    )


@simulated
async def test_a_stop_calls_off_a_retry(world):
    await world.submit("flaky", "exit 1", retry=True)
    await world.pass_time(5)
    assert (await world.why("flaky")).details == ("Its last try failed: it exited with status 1.",)
    await world.stop("flaky")
    await world.pass_time(60)
    assert (await world.statuses("flaky"), world.commands_run()) == (["terminated"], ["flaky"])


@simulated
async def test_blocks_are_free_only_once_a_stopped_job_is_gone(world):
    await world.submit("deaf", "trap '' TERM", "sleep 900", stop_duration=30, **WHOLE)
    await world.pass_time(1)
    await world.stop("deaf")
    await world.submit("next")
    await world.pass_time(29)
    assert (await world.why("next")).verdict is Verdict.RELEASING
    assert "has up to 30s to exit" in (await world.why("deaf")).summary
    await world.pass_time(2)
    assert await world.statuses("deaf", "next") == ["terminated", "done"]


@simulated
async def test_an_active_run_changes_in_place_only_its_priority(world):
    await world.submit("live", "sleep 60")
    with pytest.raises(AlreadyExists, match="Stop it to change: commands, env"):
        await world.submit("live", "sleep 61", env={"A": "1"}, priority=3)


@simulated
async def test_a_plan_changes_nothing_and_sees_the_run_that_it_would_replace(world):
    await world.submit("hog", "sleep 60", **WHOLE)
    await world.pass_time(1)
    before = dict(world.state.runs), dict(world.state.attempts)
    assert world.plan("other").outcome.verdict is Verdict.BUSY
    assert world.plan("hog", "sleep 61").outcome.verdict is Verdict.RELEASING
    assert (world.state.runs, world.state.attempts) == before
    await world.pass_time(60)
    assert isinstance(world.plan("other").outcome, Placed)


@pytest.mark.parametrize("milliseconds", range(40))
@simulated
async def test_a_crash_at_any_moment_loses_and_repeats_nothing(world, milliseconds):
    await world.submit("once", "echo a", "sleep 0.01", "echo b", "exit 7")
    await world.pass_time(milliseconds / 1000)
    await world.crash_server()
    await world.start_server()
    (attempt,) = (await world.record("once")).attempts
    assert (world.commands_run(), await world.output("once")) == (["once"], [b"a\nb\n"])
    assert attempt.exit_status == 7
    assert world.machines["local"].buried == {attempt.id}


@simulated
async def test_a_job_that_no_row_accounts_for_is_killed(world):
    await world.crash_server()
    async with world.machines["local"].connect() as executor:
        await executor.start(Launch("stray", ("sleep 900",)))
    await world.start_server()
    assert world.machines["local"].live_jobs == []


@simulated
async def test_without_local_the_fleet_goes_once_its_jobs_have_ended(world):
    await world.submit("last", "sleep 60")
    await world.crash_server()
    await world.start_server(local=False)
    await world.submit("late")
    assert await world.statuses("last", "late") == ["running", "failed"]
    await world.pass_time(60)
    assert (await world.statuses("last"), world.state.fleets) == (["done"], {})
