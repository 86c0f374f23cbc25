"""How large a run or a fleet may be."""

import pytest

from moorage.control.admission import admit
from moorage.model.run_spec import FileArchive
from moorage.placement.listing import View
from moorage.spec.errors import SpecError
from moorage.store.uploads import upload_id
from tests.simulation.cluster import node
from tests.simulation.world import simulated, task

GROUPS = [{"commands": ["a"], "nodes": 501}] * 2
RUNS = {
    "nodes": ({"nodes": 1000}, {"nodes": 1001}, "nodes: at most 1000 nodes"),
    "nodes of all groups": ({"groups": GROUPS[:1]}, {"groups": GROUPS}, "groups: at most 1000"),
    "replicas": (
        {"port": 80, "replicas": 1000},
        {"port": 80, "replicas": 10**9},
        "replicas: at most 1000 replicas",
    ),
    "text times jobs": (
        {"nodes": 31, "env": {"A": "a" * 2**20}},
        {"nodes": 32, "env": {"A": "a" * 2**20}},
        "nodes: at most 31 nodes with so long a configuration",
    ),
}


def check(world, spec):
    admit(world.state, world.store.uploads, world.caller, spec, planning=True)


@pytest.mark.parametrize(("within", "beyond", "words"), RUNS.values(), ids=list(RUNS))
@simulated
async def test_a_run(world, within, beyond, words):
    check(world, task("run", **within))
    with pytest.raises(SpecError, match=words):
        check(world, task("run", **beyond))


@simulated
async def test_files(world):
    upload = upload_id(world.store.uploads.save(world.caller.user.id, b""))
    archives = (FileArchive(id=upload, path="a"),) * 101
    check(world, task("run").model_copy(update={"file_archives": archives[1:]}))
    with pytest.raises(SpecError, match="files: may have at most 100 entries"):
        check(world, task("run").model_copy(update={"file_archives": archives}))


@simulated
async def test_the_instances_that_a_fleet_keeps(world):
    await world.add_cloud(None)
    with pytest.raises(SpecError, match="nodes: at most 1000 can be kept"):
        await world.apply_cloud_fleet(1001)


@simulated
async def test_the_offers_of_a_plan(world):
    await world.add_cluster(*(node(f"n{number}") for number in range(300)), placement="cluster")
    plan = world.plan("run", nodes=250, view=View(10_000))
    assert [(len(each.first), each.total) for each in plan.offers[:2]] == [(300, 300), (200, 300)]
