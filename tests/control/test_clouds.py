"""Runs in a simulated cloud: what is launched for them, and what is reused."""

import itertools
from dataclasses import replace

import pytest

from moorage.backends.executor import Ending
from moorage.backends.provider import CloudRefusal, Phase, Scope
from moorage.model.cloud import Reservation
from moorage.placement.listing import View
from moorage.placement.outcomes import Verdict
from tests.simulation.world import simulated
from tests.support.services import SERVE, deploy, serving

WAITS = {"retry": {"on_events": ["no-capacity"]}}
TWO_CORES = {"resources": {"cpu": 2}}
FULL = CloudRefusal("No capacity.", Scope.ZONE)


def statuses(world):
    return [each["status"] for each in world.instances("cloud")]


def launched(cloud):
    return [(r.order.offer.instance_type, r.order.zone) for r in cloud.rented.values()]


@pytest.mark.parametrize("pause_seconds", [60, 0])
@pytest.mark.parametrize(("nodes", "replicas"), [("0..8", 5), ("0..6", 4)], ids=["five", "p4"])
@simulated
async def test_a_service_applied_again_reuses_all_its_instances(
    world, nodes, replicas, pause_seconds
):
    cloud = await world.add_cloud(nodes, **TWO_CORES)
    await deploy(world, "trap '' TERM", *SERVE, replicas=replicas, stop_duration=30, seconds=30)
    assert len({each.launched_at for each in cloud.rented.values()}) == 1
    await world.stop("web")
    await world.pass_time(pause_seconds)
    await deploy(world, name="again", replicas=replicas, seconds=3600)
    assert (statuses(world), serving(world, "again")) == (["busy"] * replicas, [0] * replicas)
    assert (len(cloud.rented), len((await world.record("again")).attempts)) == (replicas, replicas)


@simulated
async def test_instances_that_a_run_waits_for_do_not_expire_under_it(world):
    cloud = await world.add_cloud(idle_duration=0)
    await deploy(world, "trap '' TERM", *SERVE, replicas=2, stop_duration=30, seconds=30)
    await world.stop("web")
    await deploy(world, name="again", replicas=3, seconds=0)
    cloud.alive[0].machine.live_jobs[0].end(Ending.STOPPED)
    await world.pass_time(90)
    assert (len(serving(world, "again")), len(cloud.rented)) == (3, 3)


@simulated
async def test_a_run_keeps_the_room_for_which_it_puts_off_buying(world):
    cloud = await world.add_cloud(placement="cluster", queue=True)
    await world.add_fleet("lab", 2, placement="cluster")
    await world.submit("slow", "trap '' TERM", "sleep 1000", stop_duration=30)
    await world.pass_time(5)
    await world.stop("slow")
    await world.submit("gang", "sleep 1000", nodes=2)
    await world.submit("later", "sleep 1000", fleets=["lab"], **WAITS)
    await world.pass_time(60)
    assert (await world.statuses("gang", "later"), cloud.rented) == (["running", "submitted"], {})


@simulated
async def test_p2_a_crowd_of_tasks_never_takes_the_fleet_past_its_ceiling(world):
    cloud = await world.add_cloud("0..2")
    names = [f"task-{number}" for number in range(12)]
    for name in names:
        await world.submit(name, "sleep 5", **WAITS)
    answer = await world.why("task-11")
    assert 'fleet "cloud" may have 2 instances (`nodes`), and has 2' in answer.details
    await world.pass_time(100)
    assert (await world.statuses(*names), len(cloud.rented)) == (["done"] * 12, 2)
    assert [each["instance_num"] for each in world.instances("cloud")] == [0, 1]


CHOICES = {
    "the cheapest x86 on demand": ({}, {}, ("small", "east-a")),
    "a GPU": ({}, {"resources": {"gpu": "H100:2.."}}, ("gpu4", "east-a")),
    "ARM by name": ({}, {"image": "i", "resources": {"cpu": "arm"}}, ("arm", "east-a")),
    "the fleet's region": ({"regions": ["WEST"]}, {}, ("small", "west-a")),
    "the run's zone": ({}, {"availability_zones": ["east-b"]}, ("small", "east-b")),
    "a type": ({"instance_types": ["large", "gpu1"]}, {}, ("large", "east-a")),
    "the fleet's size": ({"resources": {"cpu": "3.."}}, {}, ("large", "east-a")),
    "a reservation": ({}, {"reservation": "cr-1"}, ("gpu1", "east-b")),
}


@pytest.mark.parametrize(("of_fleet", "of_run", "expected"), CHOICES.values(), ids=list(CHOICES))
@simulated
async def test_what_is_launched(world, of_fleet, of_run, expected):
    cloud = await world.add_cloud(**of_fleet)
    cloud.reservations["cr-1"] = Reservation("east-b", "gpu1")
    await world.submit("run", **of_run)
    await world.pass_time(30)
    assert (launched(cloud), await world.statuses("run")) == ([expected], ["done"])


NOTHING = {
    "spot in an on-demand fleet": ({}, {"spot_policy": "spot"}, "spot_policy on-demand, has no"),
    "too cheap": ({"max_price": 1}, {"max_price": 0.05}, "max_price $0.05, has none below $0.1"),
    "no such GPU": ({}, {"resources": {"gpu": "B200"}}, "gpu=B200:1.., has no such type"),
    "outside the fleet": (TWO_CORES, {"resources": {"cpu": 8}}, "within the fleet's `resources`"),
    "more than the ceiling": ({"placement": "cluster"}, {"nodes": 3}, "may have 2 instances"),
    "reuse only": ({}, {"creation_policy": "reuse"}, "and the run may launch none"),
}


@pytest.mark.parametrize(("of_fleet", "of_run", "words"), NOTHING.values(), ids=list(NOTHING))
@simulated
async def test_why_nothing_can_be_launched(world, of_fleet, of_run, words):
    cloud = await world.add_cloud("0..2", **of_fleet)
    assert world.plan("run", **of_run).outcome.verdict is Verdict.NEVER
    await world.submit("run", **of_run)
    assert words in "\n".join((await world.why("run")).details)
    assert (await world.statuses("run"), cloud.rented) == (["failed"], {})


@simulated
async def test_offers_are_idle_instances_first_then_the_cheapest(world):
    await world.add_cloud(spot_policy="auto")
    await world.submit("first", resources={"cpu": 8})
    await world.pass_time(30)
    plan = world.plan("next", spot_policy="auto", view=View(limit=4))
    assert [
        (o.name, o.listing.price_microdollars, o.availability) for o in plan.offers[0].first
    ] == [
        ("cloud-0", 400_000, "idle"),
        ("small", 33_333, "available"),
        ("small", 40_000, "available"),
        ("small", 100_000, "available"),
    ]
    assert (plan.offers[0].total, plan.outcome.launches) == (17, ())


@simulated
async def test_jobs_share_the_blocks_of_an_instance_that_is_still_booting(world):
    cloud = await world.add_cloud(blocks="auto", resources={"gpu": 4})
    for number in range(5):
        await world.submit(f"run-{number}", "sleep 60", resources={"gpu": 1})
    await world.pass_time(40)
    assert [len(each.machine.live_jobs) for each in cloud.alive] == [4, 1]
    cards = {job.launch.gpus[0].id for job in cloud.alive[0].machine.live_jobs}
    assert cards == {f"i-0-{index}" for index in range(4)}


@simulated
async def test_an_idle_instance_of_no_use_makes_way_under_the_ceiling(world):
    cloud = await world.add_cloud("0..1")
    await world.submit("cpu")
    await world.pass_time(30)
    cloud.on_launch = lambda rented: counts.append(len(cloud.alive))
    counts = []
    await world.submit("gpu", resources={"gpu": 1})
    await world.pass_time(60)
    assert (await world.statuses("gpu"), counts) == (["done"], [1])


@simulated
async def test_no_capacity_moves_on_to_the_next_zone_and_a_quota_to_the_next_offer(world):
    cloud, asked = await world.add_cloud(), []

    def refusal(order):
        asked.append((order.offer.instance_type, order.zone))
        quota = CloudRefusal("Quota L-1 is used up.", Scope.OFFER)
        return {"small": FULL, "large": quota if order.zone != "west-a" else None}[asked[-1][0]]

    cloud.refusal = refusal
    await world.submit("run")
    await world.pass_time(40)
    assert await world.statuses("run") == ["done"]
    assert asked == [
        ("small", "east-a"),
        ("small", "east-b"),
        ("small", "west-a"),
        ("large", "east-a"),
        ("large", "west-a"),
    ]


@simulated
async def test_when_the_fourth_of_five_is_refused_nothing_starts_and_nothing_is_held(world):
    cloud, calls = await world.add_cloud(**TWO_CORES), itertools.count(1)
    cloud.refusal = lambda order: None if next(calls) in (1, 2, 3, 5) else FULL
    await deploy(world, replicas=5, seconds=60)
    answer = await world.why("web")
    assert answer.summary == 'Run "web" failed: aws gave it no instance that could start it.'
    assert "small in west-a: No capacity." in answer.details
    assert (world.commands_run(), statuses(world)) == ([], ["idle"] * 4)
    await world.pass_time(330)
    assert (statuses(world), cloud.alive) == ([], [])


@simulated
async def test_a_missing_permission_ends_the_search_at_once(world):
    cloud, calls = await world.add_cloud(), []
    cloud.refusal = lambda order: calls.append(order) or CloudRefusal("Allow ec2:RunInstances.")
    await world.submit("run")
    await world.pass_time(5)
    answer = await world.why("run")
    assert (answer.details, len(calls)) == (("aws: Allow ec2:RunInstances.",), 1)
    assert answer.next_step == "Mend that, and apply it again."


@pytest.mark.parametrize("idle_duration", [300, 0], ids=["they stay", "their names are reused"])
@simulated
async def test_hosts_that_all_turn_the_job_down_do_not_run_up_a_bill(world, idle_duration):
    cloud = await world.add_cloud(idle_duration=idle_duration)
    refuse = lambda launch: (Ending.REFUSED, "Privileged containers are not allowed.")  # noqa: E731
    cloud.on_launch = lambda rented: setattr(rented.machine, "setup_fault", refuse)
    await world.submit("run")
    await world.pass_time(600)
    assert (await world.statuses("run"), len(cloud.rented)) == (["failed"], 3)


@simulated
async def test_a_machine_that_never_answers_is_terminated_and_no_other_is_tried(world):
    cloud = await world.add_cloud()
    cloud.boot_seconds = lambda: 10**6
    await world.submit("run")
    await world.pass_time(600)
    details = (await world.why("run")).details
    assert details == ("cloud-0  small in east-a is starting: The host does not answer.",)
    await world.pass_time(330)
    assert (await world.why("run")).details == (
        "aws: It was not ready in 15m. The host does not answer.",
    )
    assert (len(cloud.rented), cloud.alive) == (1, [])


@simulated
async def test_the_nodes_of_a_task_stand_in_one_zone_and_know_their_private_addresses(world):
    cloud = await world.add_cloud(placement="cluster", idle_duration=10)
    cloud.refusal = lambda order: FULL if order.zone == "east-a" else None
    await world.submit("train", "sleep 5", nodes=3)
    await world.pass_time(30)
    assert launched(cloud) == [("small", "east-b")] * 3
    (job,) = cloud.alive[0].machine.jobs.values()
    assert sorted(job.launch.env["DSTACK_NODES_IPS"].split()) == [f"10.1.0.{n}" for n in range(3)]
    assert len(cloud.groups) == 1
    await world.pass_time(40)
    assert (cloud.alive, cloud.groups) == ([], set())


@pytest.mark.parametrize("says_so", [True, False], ids=["the job reports its end", "it is cut off"])
@pytest.mark.parametrize("is_retried", [True, False])
@simulated
async def test_a_spot_interruption_is_named_and_retried_if_asked(world, is_retried, says_so):
    cloud = await world.add_cloud(spot_policy="auto")
    retry = {"on_events": ["interruption" if is_retried else "error"]}
    await world.submit("run", "sleep 100", spot_policy="spot", retry=retry)
    await world.pass_time(40)
    if not says_so:
        cloud.alive[0].machine.cut()
    cloud.end(cloud.alive[0], was_interrupted=True)
    await world.pass_time(200)
    record = await world.record("run")
    assert record.attempts[0].reason == "interrupted_by_no_capacity"
    assert record.run.status == ("done" if is_retried else "failed")


@simulated
async def test_a_service_scales_out_onto_new_instances_and_they_expire_after_it(world):
    cloud = await world.add_cloud()
    await deploy(world, seconds=30)
    await deploy(world, replicas=3, seconds=30)
    assert serving(world) == [0] * 3
    await deploy(world, seconds=330)
    assert (serving(world), len(cloud.alive)) == ([0], 1)


@pytest.mark.parametrize("types", [None, ["small"]], ids=["any type", "one type"])
@pytest.mark.parametrize("nodes", [3, "0..3"], ids=["for the fleet", "for a task"])
@simulated
async def test_a_cluster_moves_to_the_next_zone_though_refusals_come_singly(world, nodes, types):
    cloud = await world.add_cloud(None)
    cloud.accept_seconds = itertools.cycle([0, 1, 2]).__next__
    cloud.refusal = lambda order: (
        FULL if (order.offer.instance_type, order.zone) == ("small", "east-a") else None
    )
    await world.apply_cloud_fleet(nodes, placement="cluster", instance_types=types)
    if nodes != 3:
        await world.submit("train", nodes=3)
    await world.pass_time(50)
    assert launched(cloud) == [("small", "east-b")] * 3


@simulated
async def test_a_spot_machine_that_goes_without_a_word_is_missed_in_seconds(world):
    cloud = await world.add_cloud(spot_policy="spot")
    await world.submit("run", "sleep 900", spot_policy="spot")
    await world.pass_time(40)
    (rented,) = cloud.alive
    rented.listed = replace(rented.listed, phase=Phase.ENDING, was_interrupted=True)
    await world.pass_time(11)
    assert (await world.record("run")).culprit.reason == "interrupted_by_no_capacity"


@simulated
async def test_the_host_key_of_its_image_is_no_cause_for_alarm_while_it_boots(world):
    cloud = await world.add_cloud()
    cloud.on_launch = lambda rented: setattr(rented.machine, "host_key", "ssh-ed25519 image")
    await world.submit("run")
    await world.pass_time(40)
    (line,) = (await world.why("run")).details
    assert line.endswith("is starting: It has yet to install the host key that it was given.")


@simulated
async def test_a_cluster_in_another_zone_is_busy_until_it_has_emptied(world):
    await world.add_cloud(placement="cluster")
    await world.submit("first")
    await world.pass_time(30)
    await world.submit("second", regions=["west"], **WAITS)
    answer = await world.why("second")
    assert answer.verdict is Verdict.BUSY
    assert answer.summary.endswith("aws has no offer for it in the zone of the fleet's instances.")
    await world.pass_time(400)
    assert await world.statuses("second") == ["done"]


@simulated
async def test_no_run_waits_for_a_cluster_to_move_that_never_empties(world):
    await world.add_cloud("1..2", placement="cluster", queue=True)
    await world.pass_time(30)
    await world.submit("far", regions=["west"])
    assert await world.statuses("far") == ["failed"]
    line = 'fleet "cloud", aws: `placement: cluster` keeps it in the zone of its minimum of `nodes`'
    assert line in (await world.why("far")).details


@simulated
async def test_a_later_replica_that_new_hosts_turn_down_stops_buying_them(world):
    cloud = await world.add_cloud(idle_duration=0)
    await deploy(world, seconds=30)
    refuse = lambda launch: (Ending.REFUSED, "The disk is full.")  # noqa: E731
    cloud.on_launch = lambda rented: setattr(rented.machine, "setup_fault", refuse)
    await deploy(world, replicas=2, seconds=86400)
    assert (serving(world), len(cloud.rented)) == ([0], 1 + 3)
    assert "cloud-1: The disk is full." in (await world.why("web")).details

    cloud.on_launch = lambda rented: None
    await deploy(world, replicas=2, seconds=30)
    assert serving(world) == [0, 0]
