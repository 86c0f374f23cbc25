"""A fleet's queue: its order, quotas, reservation, backfill and preemption."""

from datetime import timedelta

import pytest

from moorage.control import fleets
from moorage.server.views.queue import queue_view
from tests.simulation.virtual_time import now
from tests.simulation.world import simulated

HOUR = 3600


async def add_lab(world, hosts=1, name="lab", gpus=4, **rules):
    await world.add_fleet(
        name, hosts, cpus=8, gpus=gpus, blocks=4, placement="cluster", queue=rules
    )


def gpus(count, **fields):
    return {"resources": {"gpu": count, "cpu": "1.."}, **fields}


def listing(world):
    return queue_view(world.control, world.caller.project.id, None, 100)


def in_line(world):
    return [run["run_name"] for run in listing(world)["runs"]]


def running(world):
    return sorted(run.name for run in world.state.runs.values() if run.status == "running")


@simulated
async def test_the_user_with_the_least_gpu_time_goes_first_within_a_priority(world):
    await add_lab(world)
    ann, bob, cyd = await world.add_users("ann", "bob", "cyd")
    await world.submit("past", "sleep 10", by=bob, **gpus(4))
    await world.submit("present", "sleep 100", by=ann, **gpus(4))
    for caller in (ann, bob, cyd):
        await world.submit(caller.user.name, by=caller, **gpus(4))
    await world.pass_time(15)
    assert in_line(world) == ["cyd", "ann", "bob"]
    await world.pass_time(10)
    await world.crash_server()
    await world.start_server()
    assert in_line(world) == ["cyd", "bob", "ann"]
    await world.submit("ann", by=ann, **gpus(4, priority=1))
    assert in_line(world) == ["ann", "cyd", "bob"]
    await world.pass_time(100)
    assert world.commands_run() == ["past", "present", "ann", "cyd", "bob"]


@simulated
async def test_gpu_time_halves_and_counts_only_in_its_own_fleet(world):
    await add_lab(world, half_life=100)
    await add_lab(world, name="big", gpus=8)
    ann, bob = await world.add_users("ann", "bob")
    await world.submit("past", "sleep 100", by=ann, **gpus(4, fleets=["lab"]))
    await world.submit("hog", "sleep 900", **gpus(8))
    await world.pass_time(100)
    for caller in (ann, bob):
        await world.submit(caller.user.name, by=caller, **gpus(8))
    assert in_line(world) == ["ann", "bob"]

    def hours():
        return next(s["gpu_hours"] for s in listing(world)["shares"] if s["fleet"] == "lab")

    # 4 GPUs for one half-life.
    assert hours() * HOUR == pytest.approx(288.5, rel=0.01)
    await world.pass_time(100)
    assert hours() * HOUR == pytest.approx(288.5 / 2, rel=0.01)


@simulated
async def test_a_run_over_the_quota_waits_and_holds_up_nobody(world):
    await add_lab(world, max_gpus_per_user=2)
    ann, bob = await world.add_users("ann", "bob")
    await world.submit("first", "sleep 10", by=ann, **gpus(1))
    await world.submit("over", "sleep 10", by=ann, **gpus(2))
    await world.submit("other", "sleep 99", by=bob, **gpus(2))
    await world.submit("hopeless", by=bob, **gpus(3))
    await world.pass_time(1)
    answer = await world.why("over")
    assert (answer.summary, answer.details[0]) == (
        'Run "over" is waiting: it would pass the `max_gpus_per_user` of fleet "lab".',
        'fleet "lab" allows each user 2 GPUs. The run takes 2, and its user holds 1',
    )
    assert await world.statuses("other", "hopeless") == ["running", "failed"]
    await world.pass_time(10)
    assert running(world) == ["other", "over"]


@simulated
async def test_the_quota_counts_the_gpus_that_come_with_a_block(world):
    await world.add_fleet("small", 1, gpus=1, queue={"max_gpus_per_user": 2})
    await world.apply_fleet(
        "small", ["small0", *world.add_machines("big", 1, gpus=4)], queue={"max_gpus_per_user": 2}
    )
    for name in ("one", "two"):
        await world.submit(name, "sleep 10", **gpus("1.."))
    await world.pass_time(12)
    assert [await world.seats(name) for name in ("one", "two")] == [["small-0"], ["small-0"]]


BACKFILLS = {
    "ends in time": ({"max_duration": 50}, 60, ["holder", "later"]),
    "may end too late": ({"max_duration": 70}, 60, ["holder"]),
    "has no limit": ({}, 60, ["holder"]),
    "when the reservation has no time": ({"max_duration": 1}, None, ["holder"]),
    "is a service": ({"max_duration": 50, "port": 80}, 60, ["holder"]),
}


@pytest.mark.parametrize(("fields", "limit", "expected"), BACKFILLS.values(), ids=list(BACKFILLS))
@simulated
async def test_a_later_run_borrows_reserved_room(world, fields, limit, expected):
    await add_lab(world)
    await world.submit("holder", "sleep 55", **gpus(1, max_duration=limit))
    await world.submit("large", "sleep 9", **gpus(4))
    await world.submit("too-long", **gpus(1, max_duration=HOUR))
    await world.submit("later", "sleep 30", **gpus(1, **fields))
    await world.pass_time(0.5)
    assert running(world) == expected
    await world.pass_time(55)
    assert running(world) == ["large"]


@simulated
async def test_the_host_that_is_free_soonest_is_the_one_reserved(world):
    await add_lab(world, hosts=2)
    await world.submit("soon", "sleep 50", **gpus(3, max_duration=60))
    await world.submit("late", "sleep 500", **gpus(2, max_duration=600))
    await world.submit("large", **gpus(4))
    await world.submit("small", "sleep 500", **gpus(1))
    assert await world.seats("small") == await world.seats("late")


@simulated
async def test_a_run_for_which_room_stands_idle_is_not_overtaken_by_fair_share(world):
    await add_lab(world)
    ann, bob = await world.add_users("ann", "bob")
    await world.submit("holder", "sleep 20", by=ann, **gpus(1))
    await world.submit("large", "sleep 9", by=ann, **gpus(4))
    await world.pass_time(10)
    await world.submit("small", by=bob, **gpus(1))
    assert in_line(world) == ["large", "small"]


@simulated
async def test_the_plan_why_and_the_listing_agree(world):
    await add_lab(world)
    began = now()
    await world.submit("holder", "sleep 9999", **gpus(4, max_duration=HOUR))
    await world.pass_time(1)
    found = []
    for name, limit in (("next", HOUR), ("open", None), ("last", 60)):
        planned = world.plan(name, **gpus(4, max_duration=limit)).prospect
        await world.submit(name, **gpus(4, max_duration=limit))
        answer, listed = await world.why(name), listing(world)["runs"][-1]
        at = planned.starts_at
        assert (answer.prospect.position, answer.prospect.starts_at) == (planned.position, at)
        assert listed["position"] == planned.position
        assert listed["estimated_start"] == (at and at.isoformat())
        found.append((planned.position, at and (at - began) // timedelta(minutes=1)))
    assert found == [(1, 60), (2, 120), (3, None)]
    assert answer.details == (
        'lab-0  0 of 4 blocks free (run "holder" holds 4)',
        'fleet "local" serves only runs that name it',
        "2 runs ahead of it",
        'There is no estimate of its start, since run "open" has no `max_duration`',
    )


@simulated
async def test_estimates_end_behind_a_thousand_jobs_however_few_runs_those_are(world):
    await add_lab(world, hosts=50)
    await world.submit("holder", "sleep 9999", **gpus(4, max_duration=HOUR))
    for number in range(21):
        await world.submit(f"wide-{number}", **gpus(4, nodes=50, max_duration=HOUR))
    estimates = [run["estimated_start"] is not None for run in listing(world)["runs"]]
    assert estimates == [True] * 20 + [False]
    assert (await world.why("wide-20")).details[-1] == (
        "There is no estimate of its start while 1,000 jobs are ahead of it"
    )


@simulated
async def test_a_victim_has_its_grace_and_goes_again_in_its_old_place(world):
    await add_lab(world, preemption=True)
    patient = {"stop_duration": 10, "retry": {"on_events": ["error"], "duration": 1}}
    await world.submit("victim", "trap '' TERM", "sleep 30", **gpus(2, **patient))
    await world.submit("spared", "sleep 99", **gpus(1, priority=1))
    await world.submit("behind", **gpus(2))
    await world.pass_time(1)
    assert world.plan("urgent", **gpus(3, priority=5)).victims == ("victim",)
    await world.submit("urgent", "sleep 20", **gpus(3, priority=5))
    await world.submit("sneak", **gpus(1, priority=1))
    await world.pass_time(9)
    assert (await world.why("victim")).details[0] == 'Run "urgent", of priority 5, needs its room.'
    assert running(world) == ["spared"]
    await world.pass_time(2)
    assert (running(world), in_line(world)) == (["spared", "urgent"], ["sneak", "victim", "behind"])
    await world.pass_time(60)
    record = await world.record("victim")
    assert [each.reason for each in record.attempts] == ["preempted", "done_by_runner"]


SAFE = {
    "unless the fleet says so": ({}, {}),
    "of the same priority": ({"preemption": True}, {"priority": 5}),
    "that is a service": ({"preemption": True}, {"port": 80}),
    "that is a dev environment": ({"preemption": True}, {"type": "dev-environment"}),
    "if the run would pass its quota": ({"preemption": True, "max_gpus_per_user": 4}, {}),
}


@pytest.mark.parametrize(("rules", "fields"), SAFE.values(), ids=list(SAFE))
@simulated
async def test_no_run_is_preempted(world, rules, fields):
    await add_lab(world, **rules)
    await world.submit("holder", "sleep 99", **gpus(2, **fields))
    await world.submit("urgent", **gpus(4, priority=5))
    await world.pass_time(2)
    assert await world.statuses("holder", "urgent") == ["running", "submitted"]


@simulated
async def test_a_priority_changed_in_place_preempts_at_once_and_a_stop_still_ends_the_victim(world):
    await add_lab(world, preemption=True)
    holder = ("holder", "trap '' TERM", "sleep 999")
    await world.submit(*holder, **gpus(4, priority=9))
    await world.submit("waiter", "sleep 99", **gpus(4, priority=5))
    await world.pass_time(1)
    await world.submit(*holder, **gpus(4))
    assert await world.statuses("holder") == ["terminating"]
    await world.stop("holder", abort=True)
    await world.pass_time(1)
    assert await world.statuses("holder", "waiter") == ["terminated", "running"]


@simulated
async def test_the_room_is_the_preemptors_although_a_larger_run_is_ahead(world):
    await add_lab(world, hosts=2, preemption=True)
    for name, priority in zip(("aa", "bb", "cc", "dd"), (9, 0, 9, 0), strict=True):
        await world.submit(
            name, "trap '' TERM", "sleep 99", **gpus(2, priority=priority, stop_duration=3)
        )
    await world.pass_time(1)
    await world.submit("large", **gpus(4, priority=9))
    await world.submit("small", "sleep 9", **gpus(2, priority=5))
    await world.pass_time(1)
    assert await world.statuses("bb", "dd") == ["running", "terminating"]
    await world.pass_time(5)
    assert running(world) == ["aa", "bb", "cc", "small"]


@simulated
async def test_a_preemptor_whose_host_is_drained_looks_elsewhere(world):
    await add_lab(world, hosts=2, preemption=True)
    await world.submit("low", "trap '' TERM", "sleep 99", **gpus(4))
    await world.submit("higher", "sleep 99", **gpus(4, priority=1))
    await world.pass_time(1)
    await world.submit("urgent", "sleep 9", **gpus(4, priority=5))
    await world.change(fleets.drain, "lab", [0])
    await world.pass_time(1)
    assert await world.seats("urgent") == ["lab-1"]


@simulated
async def test_nobody_is_preempted_for_a_block_that_would_pass_the_quota(world):
    hosts = [*world.add_machines("small", 1, gpus=1), *world.add_machines("big", 1, gpus=2)]
    await world.apply_fleet("lab", hosts, queue={"max_gpus_per_user": 2, "preemption": True})
    ann, bob = await world.add_users("ann", "bob")
    await world.submit("own", "sleep 99", by=ann, **gpus("1..", priority=5))
    await world.submit("low", "sleep 99", by=bob, **gpus("1.."))
    await world.pass_time(1)
    await world.submit("urgent", by=ann, **gpus("1..", priority=5))
    await world.pass_time(5)
    assert world.commands_run() == ["own", "low"]


@simulated
async def test_a_run_with_retry_does_not_give_up_while_its_room_is_being_freed(world):
    await add_lab(world)
    await world.submit("holder", "trap '' TERM", "sleep 9999", **gpus(4, stop_duration=60))
    await world.submit("waiter", **gpus(4, retry=True))
    await world.pass_time(HOUR - 30)
    await world.stop("holder")
    await world.pass_time(70)
    assert await world.statuses("waiter") == ["done"]
