"""Runs on a simulated cluster, whose scheduler has the last word."""

from dataclasses import replace

import pytest

from moorage.backends.executor import Ending
from moorage.control import volumes
from moorage.control.errors import Refused
from moorage.model.cluster import Amounts
from moorage.model.hardware import GIB, MIB
from moorage.placement.listing import View
from moorage.spec.errors import SpecError
from moorage.spec.volume import KubernetesVolume
from tests.simulation.cluster import node
from tests.simulation.world import simulated

WAITS = {"retry": {"on_events": ["no-capacity"]}}


def gpu(spec, **fields):
    return {"resources": {"gpu": spec}, **fields}


def offers(plan):
    return [
        (offer.listing.instance_type, offer.share.cpus, len(offer.share.gpus), offer.availability)
        for offer in plan.offers[0].first
    ]


MODELS = {
    "k1: a name never matches a longer one": ("L4", ["L4"]),
    "nor does A10 match A100": ("A10", ["A10"]),
    "a name never matches a shorter one": ("L40", ["L40"]),
    "nor a slice of its own model": ("A100", ["A100"]),
    "every model that is named": ("A10,L40", ["A10", "L40"]),
    "every whole card, when there are slices": (1, ["A10", "A100", "L4", "L40"]),
    "a slice by its own name": ("A100-SHARED", ["A100-SHARED"]),
}


@pytest.mark.parametrize(("spec", "expected"), MODELS.values(), ids=list(MODELS))
@simulated
async def test_offers_and_affinity_hold(world, spec, expected):
    nodes = [node(model, model=model) for model in ("L4", "L40", "A10", "A100")]
    await world.add_cluster(*nodes, node("A100-SHARED", model="A100-SHARED", is_slice=True))
    plan = world.plan("run", **gpu(spec))
    assert [name for name, *_ in offers(plan)] == expected
    assert [value for _, value in plan.outcome.order.demands[0].gpu_selectors] == expected


@simulated
async def test_lower_ends_are_requests_and_upper_ends_limits_within_the_fleets_bounds(world):
    await world.add_cluster(
        node("a", gpus=8), resources={"cpu": "1..4", "memory": "0..", "disk": "0.."}
    )
    resources = {"cpu": "3..6", "memory": "0.1GB..1GB", "disk": "..5GB", "gpu": "2..8"}
    (demand,) = world.plan("run", resources=resources).outcome.order.demands
    assert demand.least == Amounts(3000, 103 * MIB, 0, 2, 1)
    assert (demand.most_cpu_millis, demand.most_memory_bytes, demand.most_disk_bytes) == (
        4000,
        GIB,
        5 * GIB,
    )


VIEWS = {
    "the job's part, however loaded": (View(), [("b", 2, 1), ("a", 2, 1)]),
    "whole nodes": (View(whole=True), [("b", 16, 4), ("a", 16, 4)]),
    "only what is unallocated": (View(unallocated=True), [("b", 2, 1)]),
    "both": (View(whole=True, unallocated=True), [("b", 16, 3)]),
}


@pytest.mark.parametrize(("view", "expected"), VIEWS.values(), ids=list(VIEWS))
@simulated
async def test_a_listing_shows(world, view, expected):
    cluster = await world.add_cluster(node("a", 4), node("b", 4), node("c", 4, obstacle="is down"))
    cluster.hold("a", 4)
    cluster.hold("b", 1)
    await world.pass_time(1)
    plan = world.plan("run", view=view, **gpu(1))
    assert [offer[:3] for offer in offers(plan)] == expected
    assert plan.outcome.order.demands == world.plan("run", **gpu(1)).outcome.order.demands


@simulated
async def test_k4_the_true_node_shows_and_a_stale_view_refuses_nothing(world):
    cluster = await world.add_cluster(node("t4", model="T4"), node("l4", model="L4"))
    cluster.hold("t4", 1)
    await world.submit("either", "sleep 900", **gpu("T4,L4"))
    await world.pass_time(1)
    (instance,) = world.instances("kube")
    shown = instance["instance_type"]
    assert (instance["status"], shown["name"], shown["resources"]["gpus"][0]["name"]) == (
        "busy",
        "l4",
        "L4",
    )
    assert offers(world.plan("other", **gpu(1)))[-1] == ("l4", 2, 1, "busy")

    cluster.is_view_frozen = True
    cluster.hold("t4", 0)
    await world.submit("next", **gpu("T4"))
    await world.pass_time(1)
    assert await world.statuses("next") == ["done"]


@simulated
async def test_a_pod_without_a_node_says_why_and_is_withdrawn(world):
    cluster = await world.add_cluster(node("a", gpus=2))
    cluster.hold("a", 1)
    await world.submit("first", "sleep 900", **gpu(1))
    await world.submit("second", **gpu(1))
    await world.pass_time(1)
    holders = (
        'a  0 of 2 A100 free (run "first" holds 1, pod ml/other holds 1), 16 cores and 128GB free'
    )
    assert (await world.why("second")).details == ("job 0: Insufficient nvidia.com/gpu.", holders)
    await world.pass_time(10)
    answer = await world.why("second")
    assert answer.summary == 'Run "second" failed: cluster "lab" found no room for 1 job.'
    assert answer.details == ('fleet "kube", cluster "lab": Insufficient nvidia.com/gpu.', holders)


@simulated
async def test_waiting_runs_go_in_order_as_soon_as_room_is_seen(world):
    cluster = await world.add_cluster(node("a"))
    cluster.hold("a", 1)
    names = ["first", "second", "third"]
    for name in names:
        await world.submit(name, "sleep 1", **gpu(1), **WAITS)
    await world.pass_time(400)
    assert await world.statuses(*names) == ["submitted"] * 3
    cluster.hold("a", 0)
    await world.pass_time(5)
    assert (world.commands_run(), await world.statuses(*names)) == (names, ["done"] * 3)


@simulated
async def test_k5_a_quota_starts_no_command_and_is_not_hammered(world):
    cluster = await world.add_cluster(*map(node, "abc"), placement="cluster")
    cluster.quota = 2
    await world.submit("trio", nodes=3, **gpu(1), **WAITS)
    await world.pass_time(100)
    assert (world.commands_run(), cluster.live_jobs, (await world.record("trio")).run.tries) == (
        [],
        [],
        4,
    )
    assert "exceeded quota: team, limited: pods=2" in (await world.why("trio")).details[0]


@simulated
async def test_k6_a_run_starts_as_soon_as_its_node_joins(world):
    cluster = await world.add_cluster(node("cpu", gpus=0))
    await world.submit("run", **gpu(1), **WAITS)
    await world.pass_time(60)
    assert (await world.why("run")).details[:2] == (
        'fleet "kube", cluster "lab": it needs 1 node, and 0 suit',
        "1 node: asks for gpu 1, has no GPU",
    )
    cluster.add(node("gpu"))
    await world.pass_time(1)
    assert await world.statuses("run") == ["done"]


@simulated
async def test_k6_a_pod_waits_for_an_autoscaler(world):
    cluster = await world.add_cluster(node("pool", pool_size=4))
    await world.submit("run", **gpu("A100"))
    await world.pass_time(600)
    assert len(cluster.live_jobs) == 1
    cluster.add(node("new"))
    await world.pass_time(1)
    assert await world.statuses("run") == ["done"]


@simulated
async def test_gangs_bind_one_at_a_time_and_learn_their_pods_addresses(world):
    cluster = await world.add_cluster(*map(node, "abc"), placement="cluster")
    for name in ("first", "second"):
        await world.submit(name, "sleep 5", nodes=2, **gpu(1))
    assert await world.statuses("first", "second") == ["provisioning", "submitted"]
    assert "are sent one at a time" in (await world.why("second")).details[0]
    await world.pass_time(12)
    assert await world.statuses("first", "second") == ["done", "done"]
    jobs = sorted(
        list(cluster.jobs.values())[:2], key=lambda job: job.launch.env["DSTACK_NODE_RANK"]
    )
    addresses = "\n".join(f"10.9.0.{'abc'.index(job.node)}" for job in jobs)
    assert (jobs[1].final.env["DSTACK_NODES_IPS"], jobs[1].final.env["DSTACK_GPUS_NUM"]) == (
        addresses,
        "2",
    )


@simulated
async def test_nodes_max_is_never_passed(world):
    cluster = await world.add_cluster(node("a"), nodes="0..2", queue=True)
    for number in range(5):
        await world.submit(f"run-{number}", "sleep 10")
    await world.pass_time(1)
    assert (await world.why("run-2")).details[
        0
    ] == 'fleet "kube" may have 2 instances (`nodes`), and has 2'
    assert len(cluster.live_jobs) == 2
    await world.pass_time(31)
    assert (world.state.runs, world.instances("kube")) == ({}, [])


@simulated
async def test_an_eviction_is_retried_as_an_interruption(world):
    cluster = await world.add_cluster(node("a"))
    await world.submit("run", "sleep 900", retry={"on_events": ["interruption"]})
    await world.pass_time(1)
    cluster.live_jobs[0].end(Ending.INTERRUPTED, "It was evicted.")
    await world.pass_time(20)
    assert world.commands_run() == ["run", "run"]


@simulated
async def test_a_job_that_its_node_refuses_after_the_start_is_not_run_again_unasked(world):
    cluster = await world.add_cluster(node("a"))
    await world.submit("run", "sleep 900", **WAITS)
    await world.pass_time(1)
    cluster.live_jobs[0].end(Ending.REFUSED, "Node a refused the pod: UnexpectedAdmissionError")
    await world.pass_time(60)
    assert (world.commands_run(), world.state.runs) == (["run"], {})


@simulated
async def test_an_unreachable_cluster_loses_no_job_and_leaves_hosts_working(world):
    cluster = await world.add_cluster(node("a"))
    await world.submit("old", "sleep 2000")
    await world.add_fleet("hosts", 1)
    cluster.cut()
    await world.pass_time(1000)
    await world.submit("new")
    await world.submit("stuck", fleets=["kube"])
    assert (
        await world.why("stuck")
    ).summary == 'Run "stuck" failed: cluster "lab" can\'t be reached.'
    cluster.heal()
    await world.pass_time(1010)
    assert await world.statuses("old", "new") == ["done", "done"]


@simulated
async def test_a_run_says_that_a_new_server_has_yet_to_see_its_cluster(world):
    cluster = await world.add_cluster(node("a"))
    cluster.latency_seconds = lambda: 2
    await world.crash_server()
    await world.start_server(local=False)
    await world.submit("early")
    details = (await world.why("early")).details
    assert details[0] == 'fleet "kube", cluster "lab": it has yet to list its nodes'


@simulated
async def test_a_wait_for_our_own_jobs_is_explained_though_the_view_lacks_them(world):
    cluster = await world.add_cluster(node("a"), queue=True)
    cluster.is_view_frozen = True
    for name in ("first", "second"):
        await world.submit(name, "sleep 900", **gpu(1))
    assert (await world.why("second")).details[0] == (
        'fleet "kube", cluster "lab": the fleet\'s own jobs hold the room on its 1 suitable node'
    )


@simulated
async def test_volumes_are_created_adopted_mounted_and_deleted(world):
    cluster = await world.add_cluster(node("a"))
    await world.add_fleet("hosts", 1)
    cluster.claims["theirs"] = GIB
    for name, fields in {
        "new": {"size": 2},
        "old": {"claim_name": "theirs"},
        "bad": {"claim_name": "x"},
    }.items():
        await world.change(
            volumes.create,
            KubernetesVolume(backend="kubernetes", name=name, region="lab", **fields),
        )
    await world.pass_time(1)
    with pytest.raises(SpecError, match='volume "bad" is failed'):
        await world.submit("run", volumes=["bad:/a"])
    await world.submit(
        "run", "sleep 5", volumes=["new:/a", {"name": ["absent", "old"], "path": "/b"}]
    )
    await world.pass_time(1)
    mounts = cluster.live_jobs[0].launch.container.volumes
    assert [(cluster.claims[mount.volume], mount.path) for mount in mounts] == [
        (2 * GIB, "/a"),
        (GIB, "/b"),
    ]
    with pytest.raises(Refused, match='is used by "run"'):
        await world.change(volumes.delete, ["new"])
    await world.pass_time(5)
    await world.change(volumes.delete, ["new", "old", "bad"])
    await world.pass_time(1)
    assert (list(cluster.claims), world.state.volumes[world.caller.project.id]) == (["theirs"], {})


FLEETS = {"nodes": {"nodes": 2}, "blocks": {"blocks": 2}, "regions": {"regions": ["other"]}}


@pytest.mark.parametrize(("field", "fields"), FLEETS.items(), ids=list(FLEETS))
@simulated
async def test_a_fleet_is_refused_for_its(world, field, fields):
    with pytest.raises(SpecError) as refusal:
        await world.add_cluster(node("a"), **fields)
    assert [problem.field for problem in refusal.value.problems] == [field]


async def create_volume(world, name):
    configuration = KubernetesVolume(backend="kubernetes", name=name, region="lab", size=1)
    await world.change(volumes.create, configuration)
    await world.pass_time(1)


@simulated
async def test_a_volume_that_cannot_be_deleted_harms_no_job_and_is_tried_again(world):
    cluster = await world.add_cluster(node("a"))
    await create_volume(world, "data")
    cluster.may_delete_claims = False
    await world.change(volumes.delete, ["data"])
    await world.pass_time(1)
    await world.submit("run")
    await world.pass_time(1)
    (volume,) = world.state.volumes[world.caller.project.id].values()
    assert (await world.statuses("run"), "may not delete" in volume.message) == (["done"], True)
    cluster.may_delete_claims = True
    await world.pass_time(31)
    assert cluster.claims == {}


@simulated
async def test_a_volume_stays_in_use_when_one_that_is_named_before_it_appears(world):
    await world.add_cluster(node("a"))
    await create_volume(world, "bb")
    await world.submit("run", "sleep 900", volumes=[{"name": ["aa", "bb"], "path": "/data"}])
    await create_volume(world, "aa")
    with pytest.raises(Refused, match='is used by "run"'):
        await world.change(volumes.delete, ["bb"])


@simulated
async def test_a_queue_outlasts_a_node_that_is_not_ready(world):
    cluster = await world.add_cluster(node("a", obstacle="is not ready"), queue=True)
    await world.submit("run", **gpu(1))
    assert "1 node would do, but each is not ready" in (await world.why("run")).details
    cluster.add(node("a"))
    await world.pass_time(1)
    assert await world.statuses("run") == ["done"]


@simulated
async def test_a_later_run_does_not_overtake_one_that_the_cluster_turned_away(world):
    cluster = await world.add_cluster(node("a"), queue=True)
    cluster.hold("a", 1)
    await world.pass_time(1)
    await world.submit("high", "sleep 900", priority=90, **gpu(1))
    await world.pass_time(15)
    await world.submit("low", "sleep 900", **gpu(1))
    await world.pass_time(5)
    cluster.hold("a", 0)
    await world.pass_time(20)
    assert world.commands_run() == ["high"]


@simulated
async def test_a_card_without_a_label_is_admitted_beside_slices(world):
    plain = node("plain")
    unlabelled = replace(plain.shape, gpu=replace(plain.shape.gpu, selector=None))
    await world.add_cluster(
        replace(plain, shape=unlabelled), node("cut", model="T4Shared", is_slice=True)
    )
    (demand,) = world.plan("run", **gpu(1)).outcome.order.demands
    assert (demand.gpu_selectors, demand.gpu_exclusions) == ((), (("product", "T4Shared"),))
