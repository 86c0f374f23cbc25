"""SSH fleets and their hosts, simulated."""

from dataclasses import replace

import pytest

from moorage.backends.executor import Ending
from moorage.control import fleets, secrets
from moorage.control.errors import Refused
from moorage.control.fleet_plan import plan_fleet
from moorage.spec.errors import SpecError
from tests.simulation.world import simulated, ssh_fleet

ONE_GPU = {"resources": {"gpu": 1, "cpu": "1.."}}


def shown(world, *fields, fleet="lab"):
    return [tuple(each[field] for field in fields) for each in world.instances(fleet)]


@simulated
async def test_p5_blocks_are_never_shared_and_always_come_back(world):
    await world.add_fleet("lab", 1, cpus=8, gpus=4, blocks=4)
    names = [f"job-{number}" for number in range(4)]
    for _ in range(20):
        for name in names:
            await world.submit(name, "sleep 900", **ONE_GPU)
        await world.pass_time(1)
        live = [job.launch for job in world.machines["lab0"].live_jobs]
        assert sorted((job.gpus[0].id, job.env["DSTACK_GPUS_NUM"]) for job in live) == [
            (f"lab0-{number}", "1") for number in range(4)
        ]
        assert {(job.container.cpu_millis, job.container.host_network) for job in live} == {
            (2000, False)
        }
        await world.stop(*names)
        await world.pass_time(1)
        assert shown(world, "status", "busy_blocks") == [("idle", 0)]


@simulated
async def test_l4_a_short_cut_harms_nothing_and_a_long_one_loses_only_the_job(world):
    await world.add_fleet("lab", 1)
    machine = world.machines["lab0"]
    await world.submit("old", "sleep 9000")
    await world.pass_time(1)
    for _ in range(2):
        machine.cut()
        await world.pass_time(290)
        assert (await world.why("old")).details == (
            "lab-0  unreachable: The host does not answer.",
        )
        machine.heal()
        await world.pass_time(11)
        assert await world.statuses("old") == ["running"]

    machine.cut()
    await world.stop("old")
    await world.submit("new", "sleep 9000", retry=True)
    await world.pass_time(320)
    assert await world.statuses("old", "new") == ["terminated", "submitted"]
    machine.heal()
    await world.pass_time(11)
    assert [job.launch.env["DSTACK_RUN_NAME"] for job in machine.live_jobs] == ["new"]


@simulated
async def test_the_grace_starts_again_with_each_server(world):
    await world.add_fleet("lab", 1)
    await world.submit("run", "sleep 9000")
    world.machines["lab0"].cut()
    await world.pass_time(200)
    await world.crash_server()
    await world.start_server()
    await world.pass_time(200)
    assert await world.statuses("run") == ["provisioning"]
    await world.pass_time(120)
    assert (await world.why("run")).summary == 'Run "run" failed: it was lost with its host.'


@simulated
async def test_no_job_is_declared_lost_while_most_of_a_large_fleet_is_unreachable(world):
    await world.add_fleet("lab", 10)
    await world.submit("run", "sleep 9000")
    await world.pass_time(1)
    for num in range(6):
        world.machines[f"lab{num}"].cut()
    await world.pass_time(3000)
    assert await world.statuses("run") == ["running"]
    world.machines["lab5"].heal()
    await world.pass_time(330)
    assert await world.statuses("run") == ["failed"]


@simulated
async def test_hosts_are_added_and_removed_in_place(world):
    a, b, c = world.add_machines("host", 3)
    await world.apply_fleet("lab", [a, b])
    await world.submit("run", "sleep 60")
    plan = plan_fleet(world.state, world.caller, ssh_fleet("lab", [c, a]), world.store.vault)
    assert plan.changes == ("add host2", "remove host1")
    await world.apply_fleet("lab", [c, a])
    assert shown(world, "name", "hostname", "runs") == [("lab-0", a, ["run"]), ("lab-2", c, [])]

    for harm in ({"hostnames": [c]}, {"hostnames": [a, c], "blocks": 2}):
        with pytest.raises(Refused, match=r'lab-0 \(host0\) can\'t .* while it runs "run"'):
            await world.apply_fleet("lab", **harm)
    with pytest.raises(Refused, match="moorage fleet drain lab -i 0"):
        await world.change(fleets.delete, ["lab"])
    await world.pass_time(60)
    await world.change(fleets.delete, ["lab"])
    assert [fleet.name for fleet in world.state.fleets.values()] == ["local"]


@simulated
async def test_a_changed_host_key_is_refused_until_it_is_trusted(world):
    await world.add_fleet("lab", 1)
    world.machines["lab0"].host_key = "second key"
    world.machines["lab0"].reboot()
    await world.apply_fleet("lab", ["lab0"])
    remedy = "If you expected that, accept the new key: moorage fleet trust lab -i 0"
    assert shown(world, "status_message") == [(f"The host's key has changed. {remedy}",)]
    await world.change(fleets.trust, "lab", [0])
    await world.pass_time(0.1)
    assert shown(world, "status", "status_message") == [("idle", None)]


@simulated
async def test_one_machine_in_two_fleets_serves_only_the_first(world):
    await world.add_fleet("lab", 1)
    await world.submit("run", "sleep 60")
    world.machines["alias"] = world.machines["lab0"]
    await world.apply_fleet("other", ["alias", *world.add_machines("fine", 1)])
    (twin,), (fine,) = shown(world, "status_message", fleet="other")
    assert (twin.startswith("alias is the same machine as instance lab-0 (lab0)."), fine) == (
        True,
        None,
    )
    await world.pass_time(60)
    assert await world.statuses("run") == ["done"]


UNFIT = {
    "no engine": ({"engine_fault": "no Docker"}, {}, "It can't run containers: no Docker."),
    "odd blocks": (
        {},
        {"blocks": 3},
        "It can't be divided: `blocks: 3` does not divide its 2 cores.",
    ),
    "absurd blocks": ({}, {"blocks": 10**8}, "It can't be divided"),
    "another network": (
        {"addresses": ("10.1.0.1",)},
        {"placement": "cluster", "ssh_config": {"network": "10.2.0.0/16"}},
        "It has no address in 10.2.0.0/16, only 10.1.0.1.",
    ),
}


@pytest.mark.parametrize(("has", "fields", "said"), UNFIT.values(), ids=list(UNFIT))
@simulated
async def test_an_unfit_host_says_why_and_takes_no_job(world, has, fields, said):
    (name,) = world.add_machines("lab", 1)
    world.machines[name].hardware = replace(world.machines[name].hardware, **has)
    await world.apply_fleet("lab", [name], **fields)
    await world.submit("run")
    assert shown(world, "status_message")[0][0].startswith(said)
    assert (await world.statuses("run"), world.commands_run()) == (["failed"], [])


@simulated
async def test_a_host_whose_gpu_count_drops_takes_no_new_jobs_until_that_is_accepted(world):
    await world.add_fleet("lab", 1, gpus=2, blocks="auto", queue=True)
    await world.submit("old", "sleep 60", **ONE_GPU)
    machine = world.machines["lab0"]
    machine.hardware = replace(machine.hardware, gpus=machine.hardware.gpus[:1])
    await world.pass_time(11)
    await world.submit("new", **ONE_GPU)
    assert (await world.why("new")).details[0] == (
        "lab-0  takes no jobs: It had 2 GPUs, and now has 1 (missing: lab0-1)."
        " Mend it, or accept that: moorage fleet resume lab -i 0"
    )
    await world.pass_time(100)
    assert await world.statuses("old", "new") == ["done", "submitted"]
    await world.change(fleets.resume, "lab", [0])
    await world.pass_time(1)
    assert (await world.statuses("new"), shown(world, "total_blocks")) == (["done"], [(1,)])


@simulated
async def test_a_drained_host_finishes_its_job_and_holds_up_nobody(world):
    await world.add_fleet("lab", 2, placement="cluster", queue=True)
    await world.submit("old", "sleep 60")
    await world.change(fleets.drain, "lab", [0])
    await world.submit("pair", nodes=2)
    await world.submit("small")
    await world.pass_time(100)
    assert await world.statuses("old", "pair", "small") == ["done", "submitted", "done"]
    await world.change(fleets.resume, "lab", None)
    await world.pass_time(1)
    assert await world.statuses("pair") == ["done"]


@simulated
async def test_a_run_that_was_waiting_for_this_machine_keeps_its_place_when_a_fleet_is_made(world):
    await world.submit("hog", "sleep 60", resources={"cpu": 2})
    await world.submit("before")
    await world.add_fleet("lab", 1, cpus=1)
    await world.submit("after")
    assert (await world.why("after")).next_step.endswith("on this machine with --fleet local.")
    await world.crash_server()
    await world.start_server()
    await world.pass_time(60)
    assert await world.statuses("before", "after") == ["done", "failed"]


USE = {
    "stops an idle job": (9, "failed"),
    "not a busy one": (10, "running"),
    "nor a mute one": (None, "running"),
}


@pytest.mark.parametrize(("percent", "status"), USE.values(), ids=list(USE))
@simulated
async def test_utilization_policy(world, percent, status):
    await world.add_fleet("lab", 1, gpus=1)
    policy = {"min_gpu_utilization": 10, "time_window": "5m"}
    await world.submit("run", "sleep 9000", utilization_policy=policy, **ONE_GPU)
    await world.pass_time(100)
    world.machines["lab0"].gpu_percent = percent
    await world.pass_time(295)
    assert await world.statuses("run") == ["running"]
    await world.pass_time(25)
    assert await world.statuses("run") == [status]


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_a_secret_reaches_the_job_and_is_hidden_in_a_hosts_message(world, restarts):
    await world.change(secrets.save, "KEY", "hunter2", world.store.vault)
    await world.add_fleet("lab", 1, env={"A": "fleet", "B": "fleet"})
    machine = world.machines["lab0"]
    machine.pull_seconds = lambda: 10
    machine.setup_fault = lambda launch: (Ending.PULL_FAILED, f"denied: {launch.env['B']}")
    await world.submit("run", env={"B": "x-${{ secrets.KEY }}"})
    await world.pass_time(1)
    if restarts:
        await world.crash_server()
        await world.start_server()
    await world.pass_time(10)
    (env,) = (job.launch.env for job in machine.jobs.values())
    assert (env["A"], env["B"]) == ("fleet", "x-hunter2")
    assert (await world.why("run")).details == ("denied: x-***",)


REFUSED = {
    "name": {"name": "local"},
    "env.A": {"env": ["A"]},
    "ssh_config.hosts[0]": {"ssh_config": {"ssh_key": None}},
    "ssh_config.hosts[2]": {"hostnames": ["::1", "a.example", "root@b:22"]},
    "ssh_config.hosts[1]": {"hostnames": ["a", "a"]},
}


@pytest.mark.parametrize(("field", "fields"), REFUSED.items(), ids=list(REFUSED))
@simulated
async def test_refuses(world, field, fields):
    with pytest.raises(SpecError) as refusal:
        await world.apply_fleet(**{"name": "lab", "hostnames": ["a"]} | fields)
    assert [problem.field for problem in refusal.value.problems] == [field]


@simulated
async def test_reconnects_are_bounded_and_busy_hosts_come_first(world):
    await world.add_fleet("lab", 100)
    await world.submit("run", "sleep 5", instances=["lab-99"])
    await world.pass_time(1)
    await world.crash_server()
    dialled = []
    for num in range(99):
        world.machines[f"lab{num}"].latency_seconds = lambda num=num: dialled.append(num) or 60
    await world.start_server()
    await world.pass_time(10)
    assert (await world.statuses("run"), len(dialled) <= 32) == (["done"], True)


@pytest.mark.parametrize("is_noticed", [False, True])
@simulated
async def test_an_outage_of_the_engine_fails_no_run_in_a_queue(world, is_noticed):
    await world.add_fleet("lab", 1, queue=True)
    machine, names = world.machines["lab0"], ["first", "second", "third"]
    await world.submit("hog", "sleep 70")
    for name in names:
        await world.submit(name)
    await world.pass_time(1)
    well = machine.hardware
    machine.hardware = replace(well, engine_fault="Docker is down") if is_noticed else well
    machine.setup_fault = lambda launch: (Ending.REFUSED, "Docker is down.")
    await world.pass_time(75)
    machine.hardware, machine.setup_fault = well, lambda launch: None
    await world.pass_time(20)
    assert await world.statuses(*names) == ["done"] * 3


@simulated
async def test_a_new_server_places_nothing_on_a_host_that_it_has_not_reached(world):
    await world.add_fleet("lab", 2)
    await world.crash_server()
    world.machines["lab0"].cut()
    world.machines["lab0"].latency_seconds = lambda: 10
    await world.start_server(settle_seconds=0)
    await world.submit("run")
    await world.pass_time(1)
    assert (await world.seats("run"), await world.statuses("run")) == (["lab-1"], ["done"])


@simulated
async def test_a_stopped_run_ends_though_all_of_a_large_fleet_is_gone_for_good(world):
    await world.add_fleet("lab", 10, placement="cluster")
    await world.submit("run", "sleep 9000", nodes=10)
    await world.pass_time(1)
    for num in range(10):
        world.machines[f"lab{num}"].cut()
    await world.pass_time(1000)
    await world.stop("run")
    await world.pass_time(320)
    assert await world.statuses("run") == ["terminated"]


@simulated
async def test_a_run_keeps_room_in_the_fleet_that_can_serve_it(world):
    for name in ("aa", "bb"):
        await world.add_fleet(name, 1, cpus=4, blocks=2, queue=True)
    await world.change(fleets.drain, "aa", None)
    await world.submit("old", "sleep 60")
    await world.submit("large", resources={"cpu": 4})
    await world.submit("small", "sleep 900")
    await world.pass_time(61)
    assert world.commands_run() == ["old", "large", "small"]


@simulated
async def test_a_new_way_to_a_host_keeps_its_pinned_key(world):
    await world.add_fleet("lab", 1)
    world.machines["lab0"].host_key = "second key"
    jump = {
        "hostname": "j",
        "user": "u",
        "identity_file": "k",
        "ssh_key": {"public": "", "private": "K"},
    }
    await world.apply_fleet("lab", ["lab0"], ssh_config={"proxy_jump": jump})
    assert shown(world, "name", "unreachable") == [("lab-0", True)]


@simulated
async def test_a_secret_that_a_fleet_uses_cannot_be_deleted(world):
    await world.change(secrets.save, "KEY", "hunter2", world.store.vault)
    await world.add_fleet("lab", 1, env={"A": "${{secrets.KEY }}"})
    with pytest.raises(Refused, match='fleet "lab" uses "KEY"'):
        await world.change(secrets.delete, ["KEY"])
