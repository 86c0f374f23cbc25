"""Cloud fleets through the installed command: boto3 against moto, whose machines are lab hosts."""

from contextlib import closing

import pytest

from tests.e2e.test_services import get, service, start
from tests.support.peer import PEER, peer_environment
from tests.support.shell import until
from tests.support.team import CloudShell

WAITS = {"retry": {"on_events": ["no-capacity"]}}


def bare_fleet(shell, nodes, **fields):
    """Machines without Docker boot faster."""
    shell.aws.has_docker = False
    return shell.create_fleet("cloud", nodes=nodes, runtime="process", **fields)


def statuses(shell):
    return [status for (status,) in shell.instances("cloud", "status")]


def test_five_replicas_applied_again_reuse_their_five_instances(on_aws):
    bare_fleet(on_aws, "0..8", resources={"cpu": 2})
    launches = on_aws.aws.hold_launches()
    plan = on_aws.ok("apply", "-yd", "-f", service(on_aws, "v1 18500", replicas=5)).out
    assert 'It launches 5 instances in fleet "cloud". The run costs $0.48 an hour.' in plan
    launches.wait_for(5)
    launches.release()
    on_aws.ok("wait", "--ready", "web")

    on_aws.ok("stop", "-y", "web")
    until(lambda: statuses(on_aws) == ["idle"] * 5)
    start(on_aws, "v2 18500", replicas=5)
    assert (statuses(on_aws), get(on_aws)[:2]) == (["busy"] * 5, (200, "v2"))

    # This time in the instant after the stop, and with one instance to spare.
    file = service(on_aws, "v3 18500", replicas=4)
    on_aws.api.stop_run("web")
    on_aws.ok("apply", "-yd", "-n", "next", "-f", file)
    on_aws.ok("wait", "--ready", "next")
    assert (statuses(on_aws).count("busy"), len(on_aws.aws.instances())) == (4, 5)

    costs = on_aws.json("cost", "--by", "run")
    assert ({row["name"] for row in costs["rows"]}, costs["hourly"]) == (
        {"web", "next", None},
        0.48,
    )


def test_p2_twelve_tasks_never_have_a_third_instance(on_aws):
    bare_fleet(on_aws, "0..2")
    names = [f"task-{number}" for number in range(12)]
    for name in names:
        on_aws.submit(name, "true", **WAITS)
    assert [on_aws.finished(name)["status"] for name in names] == ["done"] * 12
    assert (on_aws.aws.peak, on_aws.instances("cloud", "instance_num")) == (2, [(0,), (1,)])


def test_l1_a_launch_that_a_crash_left_unrecorded_is_adopted(on_aws):
    stranger = on_aws.aws.add_stranger()
    bare_fleet(on_aws, "0..2")
    launches = on_aws.aws.hold_launches(accepted=True)
    on_aws.submit("run", "echo ran")
    launches.wait_for()
    on_aws.kill_server()
    launches.release()
    assert on_aws.start_server().finished("run")["status"] == "done"
    assert [each.id == stranger for each in on_aws.aws.alive()] == [True, False]
    assert len(on_aws.aws.instances()) == 2


def test_l2_a_fleet_is_deleted_only_once_ec2_confirms_it(on_aws):
    assert 'Fleet "cloud" has 2 of 2 instances ready.' in bare_fleet(on_aws, 2).out
    on_aws.aws.fail(message="Out of order.")
    on_aws.ok("fleet", "delete", "-y", "cloud")
    until(lambda: on_aws.ok("fleet").out.count("Out of order") == 2)
    assert (statuses(on_aws), len(on_aws.aws.alive())) == (["terminating"] * 2, 2)
    on_aws.aws.mend()
    until(lambda: [fleet["name"] for fleet in on_aws.api.list_fleets()] == ["local"])
    assert on_aws.aws.alive() == []


def test_l3_a_run_stopped_during_its_launch_leaves_an_idle_instance(on_aws):
    bare_fleet(on_aws, "0..1")
    launches = on_aws.aws.hold_launches()
    on_aws.submit("run", "true")
    launches.wait_for()
    assert "was stopped before it started" in on_aws.ok("stop", "-y", "run").out
    launches.release()
    assert until(lambda: set(statuses(on_aws)) - {"provisioning"}) == {"idle"}


def test_a_refused_fourth_launch_starts_nothing_and_names_the_quota(on_aws):
    bare_fleet(on_aws, "0..8", instance_types=["m5.large"])
    on_aws.aws.refuse("VcpuLimitExceeded", after=3)
    failed = on_aws("apply", "-y", "-f", service(on_aws, "v1 18500", replicas=5))
    assert (failed.status, "starting" in failed.out) == (1, False)
    assert 'the quota "Running On-Demand Standard' in failed.err
    assert on_aws.instances("cloud", "runs") == [([],)] * 3


def test_a_job_keeps_its_volume_through_a_spot_interruption(on_aws):
    volume = "type: volume\nname: data\nbackend: aws\nregion: us-east-1\nsize: 1GB\n"
    on_aws.ok("apply", "-y", "-f", on_aws.write("data.yml", volume))
    on_aws.create_fleet("cloud", nodes="0..2", spot_policy="auto")
    fields = {"volumes": ["data:/data"], "spot_policy": "spot"}
    on_aws.submit("first", "echo kept >/data/file; sync; echo up; sleep 900", **fields)
    on_aws.printed("first", b"up")
    on_aws.aws.interrupt(on_aws.aws.alive()[0].id)
    (submission,) = on_aws.finished("first")["jobs"][0]["job_submissions"]
    assert submission["termination_reason"] == "interrupted_by_no_capacity"

    file = on_aws.task("second", "cat /data/file", **fields)
    assert on_aws.ok("apply", "-y", "-f", file).out.endswith("kept\n")
    on_aws.ok("volume", "delete", "-y", "data")
    until(lambda: on_aws.api.list_volumes() == [])
    ours = [{"Name": "tag-key", "Values": ["moorage:installation"]}]
    left = on_aws.aws.client().describe_volumes(Filters=ours)["Volumes"]
    assert [each for each in left if each["Size"] == 1] == []


def test_a_gpu_machine_gives_its_job_its_cards(on_aws):
    bare_fleet(on_aws, "0..1")
    file = on_aws.task("gpu", "echo $CUDA_VISIBLE_DEVICES", resources={"gpu": "24GB"})
    applied = on_aws.ok("apply", "-y", "-f", file).out
    assert "g5.xlarge" in applied
    assert applied.splitlines()[-1].startswith("GPU-")


def test_missing_credentials_are_named_with_the_remedy(rough_aws, tmp_path):
    with closing(CloudShell(tmp_path, rough_aws, creds={"type": "default"})) as shell:
        shell.env = {name: value for name, value in shell.env.items() if "ACCESS_KEY" not in name}
        assert "credentials" in shell.ok("offer").err
        shell.create_fleet("cloud", nodes="0..1")
        failed = shell("apply", "-y", "-f", shell.task("run", "true"))
        assert (failed.status, "credentials" in failed.err) == (1, True)


@pytest.mark.compat
@pytest.mark.skipif(not PEER.exists(), reason="`make test LABS=1` installs dstack")
def test_the_stock_client_applies_a_cloud_fleet_and_a_volume(on_aws):
    home = on_aws.home
    env = peer_environment(home.path.parent, home.find_server().url, home.token.read_text())

    def dstack(*arguments):
        return on_aws.ok(*arguments, command=PEER / "dstack", env=env).out

    assert "m5.large" in dstack("apply", "-y", "-f", on_aws.fleet("cloud", nodes="0..1"))
    volume = "type: volume\nname: data\nbackend: aws\nregion: us-east-1\nsize: 1GB\n"
    dstack("apply", "-y", "-d", "-f", on_aws.write("data.yml", volume))
    until(lambda: on_aws.api.get_volume("data")["status"] == "active")
    assert "active" in dstack("volume")
    dstack("volume", "delete", "-y", "data")
    assert on_aws.api.list_volumes() == []
