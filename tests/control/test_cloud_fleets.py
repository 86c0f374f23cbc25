"""Fleets in a simulated cloud: their bounds, their bills, and that no machine is ever leaked."""

import pytest

from moorage.backends.provider import CloudRefusal, Scope
from moorage.control import fleets
from moorage.control.errors import Refused
from moorage.model.cost import charges
from moorage.placement.outcomes import Placed
from moorage.server.views.fleets import fleet_view
from moorage.spec.errors import SpecError
from moorage.store.ledger import read_ledger
from tests.simulation.virtual_time import START, now
from tests.simulation.world import simulated


def statuses(world):
    return [each["status"] for each in world.instances("cloud")]


def trouble(world):
    return fleet_view(fleets.find(world.state, world.caller, "cloud"), world.state)[
        "status_message"
    ]


@simulated
async def test_the_target_is_launched_once_and_the_minimum_is_kept(world):
    cloud = await world.add_cloud({"min": 1, "target": 3, "max": 4}, idle_duration="1h")
    await world.pass_time(3000)
    assert statuses(world) == ["idle"] * 3
    await world.pass_time(1000)
    assert (statuses(world), len(cloud.rented)) == (["idle"], 3)
    cloud.end(cloud.alive[0])
    await world.pass_time(60)
    assert (statuses(world), len(cloud.rented)) == (["idle"], 4)


IDLE = {
    "neither sets it": (None, None, 300),
    "the shorter": (600, 100, 100),
    "only the fleet": (900, None, 900),
    "off is the longest": ("off", 700, 700),
    "off": (None, "off", None),
}


@pytest.mark.parametrize(("of_fleet", "of_run", "seconds"), IDLE.values(), ids=list(IDLE))
@simulated
async def test_how_long_an_instance_stays_idle(world, of_fleet, of_run, seconds):
    await world.add_cloud(idle_duration=of_fleet)
    await world.submit("run", "sleep 1000", idle_duration=of_run)
    await world.pass_time(1015 + (seconds or 10**4))
    assert statuses(world) == ["idle"]
    await world.pass_time(30)
    assert statuses(world) == ([] if seconds else ["idle"])


@simulated
async def test_an_edit_retires_what_no_longer_matches_but_never_under_a_job(world):
    cloud = await world.add_cloud(2)
    await world.submit("run", "sleep 100")
    await world.pass_time(30)
    await world.apply_cloud_fleet(2, instance_types=["large"])
    await world.pass_time(50)
    assert sorted(each.order.offer.instance_type for each in cloud.alive) == ["large", "small"]
    await world.pass_time(100)
    assert [each.order.offer.instance_type for each in cloud.alive] == ["large", "large"]
    await world.apply_cloud_fleet("0..1", instance_types=["large"])
    await world.pass_time(30)
    assert (statuses(world), await world.statuses("run")) == (["idle"], ["done"])
    with pytest.raises(Refused, match="its `placement` can't change"):
        await world.apply_cloud_fleet("0..1", placement="cluster")


@simulated
async def test_a_fleet_that_gets_no_instance_says_why_and_backs_off(world):
    cloud, asked_at = await world.add_cloud(None), []
    refusal = CloudRefusal("Quota L-1 is used up.", Scope.CLOUD)
    cloud.refusal = lambda order: asked_at.append((now() - START).seconds // 60) or refusal
    await world.apply_cloud_fleet(1)
    await world.pass_time(50 * 60)
    assert asked_at == [0, 1, 3, 8, 18, 48]
    assert trouble(world).startswith(
        "It could not launch an instance. aws: Quota L-1 is used up. It"
    )
    cloud.refusal = lambda order: None
    await world.pass_time(30 * 60)
    assert (statuses(world), trouble(world)) == (["idle"], None)


@pytest.mark.parametrize("lag_seconds", [0, 100])
@simulated
async def test_l1_a_crash_before_a_launch_is_recorded_orphans_nothing(world, lag_seconds):
    cloud = await world.add_cloud()
    cloud.lag_seconds = lag_seconds
    await world.submit("run", "sleep 5")
    await world.pass_time(0.5)
    assert (len(cloud.rented), world.instances("cloud")[0]["hostname"]) == (1, "")
    await world.crash_server()
    await world.start_server(local=False, settle_seconds=150)
    assert (await world.statuses("run"), len(cloud.rented)) == (["done"], 1)


@simulated
async def test_a_machine_whose_launch_outlived_its_instance_is_swept(world):
    cloud = await world.add_cloud(1)
    cloud.lag_seconds = 1000
    await world.pass_time(0.5)
    await world.crash_server()
    cloud.outage = "Down."
    await world.start_server(local=False)
    await world.change(fleets.delete, ["cloud"])
    cloud.outage = None
    await world.pass_time(900)
    assert (world.state.fleets_of(world.caller.project.id), len(cloud.alive)) == ([], 1)
    await world.pass_time(700)
    assert cloud.alive == []


@simulated
async def test_l2_instances_stay_terminating_until_the_cloud_confirms_their_end(world):
    cloud = await world.add_cloud(2)
    await world.pass_time(30)
    cloud.outage = "EC2 is unavailable."
    await world.change(fleets.delete, ["cloud"])
    await world.pass_time(600)
    shown = [(each["status"], each["status_message"]) for each in world.instances("cloud")]
    assert shown == [("terminating", "EC2 is unavailable.")] * 2
    cloud.outage = None
    while world.state.instances:
        assert len(world.state.instances) >= len(cloud.alive)
        await world.pass_time(0.5)
    assert (world.state.fleets, cloud.alive) == ({}, [])


@pytest.mark.parametrize("is_deleted_at_once", [False, True])
@simulated
async def test_l3_a_run_stopped_during_its_launch_ends_at_once(world, is_deleted_at_once):
    cloud = await world.add_cloud()
    cloud.accept_seconds = lambda: 20
    await world.submit("run")
    await world.pass_time(2)
    await world.stop("run")
    assert await world.statuses("run") == ["terminated"]
    if not is_deleted_at_once:
        for _ in range(60):
            assert "busy" not in statuses(world)
            await world.pass_time(1)
        assert statuses(world) == ["idle"]
    await world.change(fleets.delete, ["cloud"])
    await world.pass_time(60)
    assert (world.state.fleets, len(cloud.rented), cloud.alive) == ({}, 1, [])
    assert world.commands_run() == []


@simulated
async def test_an_instance_that_stays_unreachable_is_terminated(world):
    cloud = await world.add_cloud(idle_duration="off")
    await world.submit("run", "sleep 9999")
    await world.pass_time(30)
    cloud.alive[0].machine.cut()
    await world.pass_time(340)
    assert ((await world.record("run")).culprit.reason, cloud.alive) == ("instance_unreachable", [])


@simulated
async def test_the_charges_add_up_to_the_bill_with_idle_time(world):
    await world.add_cloud(idle_duration="1h", blocks=2, instance_types=["large"])
    run = await world.submit("run", "sleep 7180")
    await world.pass_time(5 * 3600)

    async def cents(since):
        ledger = await world.store.database.read(read_ledger, world.caller.project.id, since)
        found = charges(ledger.instances, ledger.attempts, since, now())
        return {each.run_id: round(each.microdollars / 10_000) for each in found}

    # Half of a $0.40 instance for two hours, and then all of it idle for one.
    assert await cents(START) == {run.id: 40, None: 80}
    assert await cents(START.replace(hour=1)) == {run.id: 20, None: 60}
    assert await cents(START.replace(hour=4)) == {}


REFUSED = {
    "regions": ({"regions": ["eastt"]}, 'expected "east" or "west". Did you mean "east"?'),
    "availability_zones": ({"availability_zones": ["x"]}, "expected"),
    "backends": ({"backends": ["gcp"]}, 'here only "aws" creates instances'),
}


@pytest.mark.parametrize(("field", "case"), REFUSED.items(), ids=list(REFUSED))
@simulated
async def test_a_fleet_that_could_never_launch_is_refused_by_name(world, field, case):
    with pytest.raises(SpecError) as refusal:
        await world.add_cloud(**case[0])
    assert str(refusal.value).startswith(f"{field}: {case[1]}")


ROUNDED = {
    "a disk that is no whole number of bytes": ({"resources": {"disk": "1.2TB"}}, ["idle"]),
    "at least such a disk": ({"resources": {"disk": "1.2TB.."}}, ["idle"]),
    "a price just too low": ({"max_price": 0.0999999}, []),
}


@pytest.mark.parametrize(("fields", "expected"), ROUNDED.values(), ids=list(ROUNDED))
@simulated
async def test_what_is_launched_suits_what_it_was_launched_for(world, fields, expected):
    await world.add_cloud(1, **fields)
    await world.pass_time(30)
    assert statuses(world) == expected
    await world.apply_cloud_fleet("0..", name="other")
    outcome = world.plan("run", fleets=["other"], **fields).outcome
    assert isinstance(outcome, Placed) == bool(expected)


@simulated
async def test_a_machine_that_was_not_yet_listed_is_terminated_again(world):
    cloud = await world.add_cloud(1)
    cloud.lag_seconds = 30
    await world.pass_time(5)
    await world.change(fleets.delete, ["cloud"])
    await world.pass_time(150)
    assert (world.state.fleets, len(cloud.rented), cloud.alive) == ({}, 1, [])


IDLE_EDITS = {
    "shorter": ("off", None, 100, []),
    "longer": (100, None, "1h", ["idle"]),
    "longer, but not than the run's": (100, 200, "1h", []),
}


@pytest.mark.parametrize(
    ("before", "of_run", "after", "expected"), IDLE_EDITS.values(), ids=list(IDLE_EDITS)
)
@simulated
async def test_an_edit_of_idle_duration_reaches_its_instances(
    world, before, of_run, after, expected
):
    await world.add_cloud(idle_duration=before)
    await world.submit("run", idle_duration=of_run)
    await world.pass_time(30)
    await world.apply_cloud_fleet("0..", idle_duration=after)
    await world.pass_time(250)
    assert statuses(world) == expected


@pytest.mark.parametrize("seconds", [0.5, 30], ids=["it is launching", "it is idle"])
@simulated
async def test_a_machine_whose_backend_is_taken_out_is_left_to_end_itself(world, seconds):
    await world.add_cloud()
    await world.submit("run")
    await world.pass_time(seconds)
    await world.crash_server()
    world.clouds.clear()
    await world.start_server(local=False, settle_seconds=330)
    advice = "Put it back, or the machine ends itself within 6h."
    assert [(each["status"], each["status_message"]) for each in world.instances("cloud")] == [
        ("terminating", f"aws is no longer in the server's settings. {advice}")
    ]
    assert world.state.runs == {}
    await world.pass_time(7 * 3600)
    assert statuses(world) == []


@simulated
async def test_what_the_sweep_may_not_delete_keeps_no_instance_from_ending(world):
    async def tidy(region, groups_in_use):
        raise CloudRefusal("Allow ec2:DescribePlacementGroups.")

    cloud = await world.add_cloud(None)
    cloud.tidy = tidy
    await world.apply_cloud_fleet(1)
    await world.pass_time(700)
    cloud.rented.clear()
    await world.change(fleets.delete, ["cloud"])
    await world.pass_time(400)
    assert world.state.fleets == {}
