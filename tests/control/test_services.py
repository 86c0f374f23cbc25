"""Services on simulated hosts: placing, probing and replacing replicas."""

import asyncio

import pytest

from moorage.backends.executor import Ending, Listening
from moorage.control import fleets
from moorage.control.errors import Refused
from moorage.model.replicas import fixed_port
from moorage.placement.outcomes import Verdict
from moorage.spec.errors import SpecError
from tests.simulation.cluster import node
from tests.simulation.promises import hosts
from tests.simulation.world import simulated, task
from tests.support.services import FIXED, PROBED, SERVE, deploy, serving, waiting


@pytest.mark.parametrize("order", [("one", "three"), ("three", "one")])
@simulated
async def test_p1_the_replicas_go_whole_to_the_fleet_that_holds_them_or_nowhere(world, order):
    for name in order:
        await world.add_fleet(name, {"one": 1, "three": 3}[name])
    await deploy(world, replicas=3)
    assert await world.seats("web") == ["three-0", "three-1", "three-2"]
    await world.stop("web")

    assert [o.total for o in world.plan("large", *SERVE, port=80, replicas=4).offers] == [0]
    await deploy(world, name="large", replicas=4)
    answer = await world.why("large")
    assert answer.summary == 'Run "large" failed: no fleet could hold it, even when empty.'
    assert 'fleet "three" has 3 instances, which could hold 3 of the 4 replicas' in answer.details
    assert "large" not in world.commands_run()


@simulated
async def test_a_service_applied_the_instant_after_a_stop_gets_the_same_instances(world):
    await world.add_fleet("lab", 2)
    await deploy(world, "trap '' TERM", *SERVE, replicas=2, stop_duration=20)
    await world.stop("web")
    await deploy(world, name="next", replicas=2)
    assert (await world.why("next")).verdict is Verdict.RELEASING
    await world.pass_time(20)
    assert (await world.seats("next"), serving(world, "next")) == (["lab-0", "lab-1"], [0, 0])


@simulated
async def test_no_replica_starts_when_one_is_refused_and_no_host_is_left(world):
    await world.add_fleet("lab", 2)
    world.machines["lab1"].setup_fault = lambda launch: (Ending.REFUSED, "Docker is down.")
    await deploy(world, replicas=2)
    assert (await world.statuses("web"), world.commands_run()) == (["failed"], [])
    assert "lab-1  could not start it: Docker is down." in (await world.why("web")).details


@simulated
async def test_replicas_that_listen_on_the_variable_share_a_host(world):
    await deploy(world, replicas=2)
    assert sorted(replica.port for replica in world.replicas("web")) == [8000, 8001]
    launch = world.machines["local"].live_jobs[0].launch
    assert (launch.listening, launch.env["DSTACK_NODES_NUM"]) == (Listening(8000, True), "1")


@simulated
async def test_a_fixed_port_allows_one_replica_on_a_host(world):
    await deploy(world, *FIXED, replicas=2)
    answer = await world.why("web")
    assert answer.next_step.startswith("Each needs port 8000 on a host of its own.")

    await deploy(world, *FIXED, name="first")
    await deploy(world, *FIXED, name="second")
    assert (await world.why("second")).summary == (
        'Run "second" is waiting: it needs port 8000 in fleet "local", and run "first" has that.'
    )
    await world.submit("task", "echo not starved")
    await world.stop("first")
    await world.pass_time(2)
    assert await world.statuses("task", "second") == ["done", "running"]


@simulated
async def test_a_port_that_a_stranger_holds_sends_the_replica_elsewhere(world):
    await world.add_fleet("lab", 2, runtime="process")
    world.machines["lab0"].strangers_ports = {8000}
    await deploy(world, *FIXED)
    assert (await world.seats("web"), serving(world)) == (["lab-1"], [0])


@simulated
async def test_groups_get_their_own_resources_image_and_commands(world):
    await world.add_fleet("lab", 1, cpus=8, gpus=4, blocks=4)
    groups = [
        {"name": "small", "replicas": 2, "commands": SERVE, "resources": {"gpu": 1}},
        {"name": "big", "replicas": 1, "commands": FIXED, "resources": {"gpu": 2}, "image": "x"},
    ]
    await deploy(world, groups=groups)
    launches = [world.job(replica.id).launch for replica in world.replicas("web")]
    assert [(len(each.gpus), each.container.image) for each in launches] == [
        (1, world.policy.default_image),
        (1, world.policy.default_image),
        (2, "x"),
    ]
    assert {(each.container.host_network, each.env["PORT"]) for each in launches} == {
        (False, "8000")
    }


@simulated
async def test_replicas_share_a_node_of_a_cluster_and_start_together(world):
    cluster = await world.add_cluster(node("big", gpus=2))
    await deploy(world, replicas=2, resources={"gpu": 1})
    assert ([job.node for job in cluster.live_jobs], serving(world)) == (["big", "big"], [0, 0])
    await deploy(world, name="large", replicas=3, resources={"gpu": 1})
    assert "which could hold 2" in (await world.why("large")).details[0]


@simulated
async def test_a_request_goes_to_the_replica_with_the_fewest_open(world):
    await deploy(world, replicas=2)
    long = asyncio.create_task(world.request("web", 100))
    await world.pass_time(1)
    short = {await world.request("web") for _ in range(5)}
    assert len(short) == 1
    assert await long not in short
    assert len({await world.request("web") for _ in range(2)}) == 2


@simulated
async def test_a_replica_takes_requests_only_while_its_probe_passes(world):
    probe = {"type": "http", "url": "/up?key=hush", "interval": 10, "ready_after": 2}
    await deploy(world, probes=[probe], seconds=5)
    assert await world.request("web") == "No replica is ready yet."
    await world.pass_time(10)
    job = await world.request("web")

    job.status = 500
    await world.pass_time(20)
    assert await world.request("web") is job
    await world.pass_time(10)
    assert await world.request("web") == "Its replicas fail their probes."
    details = (await world.why("web")).details
    assert details == ("replica 0 takes no requests: probe /up got status 500",)

    job.status = 200
    await world.pass_time(20)
    assert await world.request("web") is job


@simulated
async def test_a_probe_that_is_only_until_ready_stops(world):
    await deploy(world, probes=[{"type": "http", "until_ready": True}])
    (job,) = world.machines["local"].live_jobs
    job.status = 500
    await world.pass_time(600)
    assert await world.request("web") is job


@simulated
async def test_a_restarted_server_serves_at_once(world):
    await deploy(world, replicas=2, **PROBED)
    await world.crash_server()
    await world.start_server(settle_seconds=0)
    assert await world.request("web") in world.machines["local"].live_jobs
    assert world.commands_run() == ["web", "web"]


@simulated
async def test_a_crashed_replica_is_replaced_under_retry_while_the_other_serves(world):
    await deploy(world, replicas=2, retry=True)
    crashed, healthy = (world.job(replica.id) for replica in world.replicas("web"))
    crashed.end(Ending.EXITED, exit_status=3)
    await world.pass_time(5)
    assert await world.request("web") is healthy
    assert (await world.why("web")).details[0].startswith("replica 0 exited with status 3, and is")
    await world.pass_time(15)
    assert (serving(world), healthy.ended) == ([0, 0], None)


@simulated
async def test_a_replica_that_keeps_crashing_backs_off_and_gives_up(world):
    await deploy(world, "exit 1", retry={"duration": 100}, seconds=15 + 30 + 60 + 5)
    assert (await world.record("web")).run.reason == "retry_limit_exceeded"
    assert world.commands_run() == ["web"] * 4


@pytest.mark.parametrize(
    ("status", "words"), [(3, "status 3"), (0, "status 0 (a service must keep running)")]
)
@simulated
async def test_without_retry_a_replica_that_exits_fails_the_service(world, status, words):
    await deploy(world, replicas=2)
    world.job(world.replicas("web")[1].id).end(Ending.EXITED, exit_status=status)
    await world.pass_time(1)
    assert (await world.why("web")).summary == f'Run "web" failed: replica 1 exited with {words}.'
    assert world.machines["local"].live_jobs == []


@simulated
async def test_a_later_replica_waits_in_the_same_fleet_and_never_fails_the_service(world):
    await world.add_fleet("first", 1)
    await deploy(world)
    await world.add_fleet("second", 3)
    await deploy(world, replicas=2, seconds=3600)
    assert (serving(world), waiting(world)) == ([0], 1)
    answer = await world.why("web")
    assert answer.summary == 'Service "web" has 1 of 2 replicas ready.'
    assert answer.details[0].startswith("A new replica is waiting: it needs 1 block")

    await world.apply_fleet("first", ["first0", *world.add_machines("more", 1)], settle_seconds=3)
    assert await world.seats("web") == ["first-0", "first-1"]


@simulated
async def test_the_fleet_of_a_sleeping_service_cannot_be_deleted(world):
    await world.add_fleet("lab", 1)
    await deploy(world)
    await deploy(world, replicas=0)
    with pytest.raises(Refused, match='Service "web" lives in fleet "lab"'):
        await world.change(fleets.delete, ["lab"])


@simulated
async def test_a_scheduled_service_starts_on_time_and_not_for_a_request(world):
    await deploy(world, schedule={"cron": "0 * * * *"}, max_duration=600)
    assert await world.request("web") == "It starts later."
    await world.pass_time(3600)
    assert serving(world) == [0]
    await world.pass_time(3600)
    assert (serving(world), world.commands_run()) == ([0], ["web", "web"])


ADDRESS = "echo ${{ groups[0].replicas[0].IP_ADDRESS }}"
REFUSED = {
    "gateway": {"gateway": "edge"},
    "https": {"https": True},
    "model.format": {"model": {"name": "m", "format": "tgi"}},
    "model.prefix": {"model": {"name": "m", "format": "openai", "prefix": "/a b?"}},
    "replicas": {"replicas": 1001},
    "startup_order": {"startup_order": "master-first"},
    "groups[0].router": {"groups": [{"replicas": 1, "commands": ["a"], "router": {}}]},
    "groups[0].commands[0]": {"groups": [{"replicas": 1, "commands": [ADDRESS]}]},
    "probes[0].headers[0]": {
        "probes": [{"type": "http", "headers": [{"name": "a", "value": "\n"}]}]
    },
    "privileged": {"groups": [{"replicas": 1, "commands": ["a"], "privileged": True}]},
}


@pytest.mark.parametrize(("field", "fields"), REFUSED.items(), ids=list(REFUSED))
@simulated
async def test_what_cannot_take_effect_is_refused_by_name(world, field, fields):
    with pytest.raises(SpecError) as refusal:
        await deploy(world, **fields)
    assert str(refusal.value).startswith(f"{field}: ")


MENTIONS = {
    "read": (["serve $PORT"], None),
    "read with a default": (["serve ${PORT:-8000}"], None),
    "passed on": (["PORT=$PORT serve"], None),
    "beside another port": (["ADMIN_PORT=9000 serve $PORT"], None),
    "set for one command": (["PORT=8000 serve"], 8000),
    "set, then read": (['export PORT="8000"', "serve $PORT"], 8000),
}


@pytest.mark.parametrize(("commands", "expected"), MENTIONS.values(), ids=list(MENTIONS))
def test_commands_that_set_the_variable_have_a_fixed_port(commands, expected):
    assert fixed_port(task("web", *commands, port=8000).configuration) == expected


@simulated
async def test_the_inventory_does_not_depend_on_when_a_fellow_replica_was_replaced(world):
    await world.add_cluster(node("big", gpus=2))
    await deploy(world, replicas=2, retry=True)
    world.job(world.replicas("web")[0].id).stop(0)
    await world.pass_time(60)
    before = [host.holders for host in hosts(world.state)]
    await world.crash_server()
    await world.start_server(local=False)
    assert [host.holders for host in hosts(world.state)] == before


@simulated
async def test_a_host_with_room_for_only_some_replicas_names_who_has_the_rest(world):
    await world.add_fleet("lab", 1, cpus=4, blocks=2, queue=True)
    await world.submit("hog", "sleep 999")
    await deploy(world, replicas=2)
    answer = await world.why("web")
    assert answer.details[0] == 'lab-0  1 of 2 blocks free (run "hog" holds 1)'
    assert answer.next_step.endswith("To make room, stop a run: moorage stop hog")
