"""`after`."""

import pytest

from moorage.control import runs
from moorage.control.admission import admit_ahead
from moorage.control.predecessors import History, Outdated, predecessors
from moorage.spec.errors import SpecError
from tests.simulation.world import simulated, task


@simulated
async def test_each_run_waits_holding_nothing_until_the_earlier_ones_are_done(world):
    await world.submit("prepare", "sleep 10")
    await world.submit("tune", "sleep 10", matrix={"SEED": [1, 2]}, after="prepare")
    await world.submit("site", "serve it", "sleep 999", port=80, after=["tune", "prepare"])
    await world.pass_time(5)
    assert await world.statuses("tune", "tune_0", "site") == ["pending"] * 3
    assert (len(world.state.attempts), world.state.queue.lines) == (1, {})
    answer = await world.why("site")
    assert answer.details == ("tune is pending", "prepare is running")
    await world.crash_server()
    await world.start_server()
    await world.pass_time(30)
    assert world.commands_run() == ["prepare", "tune_0", "tune_1", "site"]


@simulated
async def test_a_failure_passes_down_the_chain_with_its_cause(world):
    await world.submit("prepare", "sleep 1", "exit 3")
    await world.submit("tune", matrix={"SEED": [1, 2]}, after="prepare", retry=True)
    await world.submit("site", port=80, after="tune")
    await world.pass_time(5)
    await world.submit("late", after="tune")
    assert await world.statuses("tune", "tune_1", "site", "late") == ["failed"] * 4
    answer = await world.why("site")
    assert (answer.summary, *answer.details) == (
        'Run "site" failed without starting: it comes after "tune", which failed.',
        'Run "prepare" failed: it exited with status 3.',
    )

    await world.submit("prepare", "sleep 1")
    await world.control.retry_sweep(world.caller, "tune")
    await world.pass_time(5)
    assert world.commands_run() == ["prepare", "prepare", "tune_0", "tune_1"]


@simulated
async def test_a_name_means_the_latest_run_that_had_it_at_submission(world):
    await world.submit("prepare")
    await world.submit("slow", "sleep 20")
    await world.pass_time(5)
    await world.submit("train", after=["prepare", "slow"])
    await world.submit("prepare", "sleep 99")
    await world.submit("other", after=["prepare", "slow"])
    await world.submit("unwanted", matrix={"SEED": [1]}, after="slow")
    await world.stop("prepare", "unwanted")
    await world.pass_time(30)
    assert await world.statuses("train", "other", "unwanted") == ["done", "failed", "terminated"]


@simulated
async def test_a_run_that_ends_between_the_lookup_and_the_commit_is_looked_up_again(world):
    stale = History({"prepare": await world.submit("prepare")})
    await world.pass_time(5)
    spec = task("train", after="prepare")
    with pytest.raises(Outdated):
        await world.change(runs.apply, spec, seen=None, force=True, history=stale)


@simulated
async def test_what_could_never_be_waited_out_is_refused(world):
    await world.submit("gone")
    await world.submit("first", "sleep 99")
    await world.submit("second", after="first", matrix={"SEED": [1]})
    await world.submit("third", after="second_0")
    await world.submit("site", "sleep 99", port=80)
    await world.submit("desk", type="dev-environment")
    await world.submit("nightly", schedule={"cron": "0 0 * * *"})
    await world.pass_time(5)
    await world.control.delete_runs(world.caller, ["gone"])
    reasons = {
        "secnd": 'there is no run "secnd". Did you mean "second"?',
        "gone": 'there is no run "gone".',
        "first": "a run cannot come after itself",
        "third": 'this is circular: "third" is waiting for "first"',
        "site": '"site" is a service, so it is never done',
        "desk": '"desk" is a dev environment, so it is never done',
        "nightly": '"nightly" has a schedule, so it is never done',
    }
    spec = task("first", after=list(reasons))

    async def look_up(history):
        return predecessors(world.state, world.caller.project.id, spec, history)

    with pytest.raises(SpecError) as refusal:
        await world.control.with_history(world.caller, spec, look_up)
    assert [problem.message for problem in refusal.value.problems] == list(reasons.values())


@simulated
async def test_a_check_leaves_open_only_what_the_fleets_and_volumes_to_come_decide(world):
    spec = task("train", fleets=["lab"], volumes=["data:/data", "other:/other"], dstack=True)

    def refused(**upcoming):
        with pytest.raises(SpecError) as refusal:
            admit_ahead(world.state, world.store.uploads, world.caller, spec, **upcoming)
        return [problem.field for problem in refusal.value.problems]

    assert refused(fleets=["lab"], volumes=["data"]) == ["dstack", "volumes[1]"]
    assert refused(fleets=["lob"], volumes=["data", "other"]) == ["dstack", "fleets[0]"]
