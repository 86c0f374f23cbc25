"""Dev environments, on simulated hosts."""

from tests.simulation.world import simulated

DEV = {"type": "dev-environment"}


@simulated
async def test_it_stops_after_so_long_with_nobody_connected(world):
    run = await world.submit("dev", **DEV, inactivity_duration="1h")
    await world.pass_time(3000)
    with world.control.sessions.held(run.id):
        await world.pass_time(10_000)
    await world.pass_time(3500)
    assert await world.statuses("dev") == ["running"]
    await world.pass_time(101)
    answer = await world.why("dev")
    assert (answer.summary, answer.details) == (
        'Run "dev" was stopped for lack of use.',
        ("Nobody was connected for 1h.",),
    )


@simulated
async def test_the_limit_changes_in_place(world):
    await world.submit("dev", **DEV)
    await world.pass_time(86400)
    await world.submit("dev", **DEV, inactivity_duration=60)
    await world.pass_time(59)
    assert (await world.statuses("dev"), world.commands_run()) == (["running"], ["dev"])
    await world.pass_time(2)
    assert (await world.record("dev")).current[0].reason == "inactivity_duration_exceeded"
