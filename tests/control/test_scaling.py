"""Services that follow their load, on simulated hosts."""

import asyncio

import pytest

from moorage.control.traffic import MOST_WAITING
from tests.simulation.world import simulated
from tests.support.services import SERVE, Clients, deploy, serving


def scaled(replicas, **scaling):
    delays = {"scale_up_delay": 60, "scale_down_delay": 120}
    return {"replicas": replicas, "scaling": {"metric": "rps", "target": 1} | delays | scaling}


@simulated
async def test_s3_it_sleeps_only_without_open_requests_and_wakes_for_the_next(world):
    await deploy(world)
    clients = Clients(world, rps=0.5)
    await world.pass_time(300)
    await deploy(world, **scaled("0..2"), seconds=300)
    long = asyncio.create_task(world.request("web", 1000))
    assert await clients.stop() == set()
    await world.pass_time(900)
    assert serving(world) == [0]
    assert await long != "cut off"

    await world.pass_time(10)
    assert (await world.statuses("web"), world.machines["local"].live_jobs) == (["pending"], [])
    asleep = await world.record("web")
    await world.pass_time(86400)
    assert await world.record("web") == asleep
    assert await world.request("web") in world.machines["local"].live_jobs


@simulated
async def test_the_count_follows_the_rate_within_the_range_and_the_delays(world):
    await world.add_fleet("lab", 5)
    await deploy(world, **scaled("1..4", target=2), seconds=1)
    clients = Clients(world, rps=5)
    await world.pass_time(50)
    assert len(serving(world)) == 1
    await world.pass_time(20)
    assert len(serving(world)) == 3
    more = Clients(world, rps=10)
    await world.pass_time(70)
    assert len(serving(world)) == 4
    assert await clients.stop() | await more.stop() == set()
    await world.pass_time(90)
    assert len(serving(world)) == 4
    await world.pass_time(30)
    assert len(serving(world)) == 1


@simulated
async def test_a_service_that_starts_at_zero_answers_its_first_request(world):
    await deploy(world, "sleep 40", *SERVE, **scaled("0..1"), seconds=600)
    answer = await world.why("web")
    assert answer.summary == 'Service "web" has no replicas, and wakes on the next request.'
    assert world.commands_run() == []
    assert await world.request("web") in world.machines["local"].live_jobs


@pytest.mark.parametrize("retry", [None, {"on_events": ["error"], "duration": 60}])
@simulated
async def test_a_wake_up_without_room_fails_the_request_and_not_the_service(world, retry):
    await world.add_fleet("lab", 1)
    await world.submit("hog", "sleep 2000")
    await deploy(world, **scaled("0..1"), retry=retry)
    assert await world.request("web") == "No replica became ready within 5m."
    await world.pass_time(10)
    assert await world.statuses("web") == ["pending"]
    await world.pass_time(2000)
    assert await world.request("web") in world.machines["lab0"].live_jobs


@simulated
async def test_only_so_many_requests_wait(world):
    await deploy(world, "sleep 5", *SERVE, **scaled("0..1"))
    answers = await asyncio.gather(*(world.request("web") for _ in range(MOST_WAITING + 1)))
    assert answers.pop() == "1000 requests are already waiting for a replica."
    assert set(answers) == set(world.machines["local"].live_jobs)


@simulated
async def test_a_restart_does_not_pass_for_a_lull(world):
    await deploy(world, **scaled("1..2"))
    clients = Clients(world, rps=2)
    await world.pass_time(300)
    await clients.stop()
    await world.crash_server()
    await world.start_server()
    clients = Clients(world, rps=2)
    await world.pass_time(300)
    assert (await clients.stop(), world.commands_run()) == (set(), ["web", "web"])
