import asyncio
from contextlib import aclosing

import pytest

from moorage.backends.cluster import VolumeOrder, VolumeRefused
from moorage.backends.kubernetes.api import open_api
from moorage.backends.kubernetes.cluster import connect_kubernetes
from moorage.backends.kubernetes.volumes import delete_volume, provide_volume
from moorage.model.hardware import GIB

CLAIMS = "/api/v1/namespaces/moorage/persistentvolumeclaims"
REFUSALS = {
    "nothing to adopt": (VolumeOrder("absent", None), '"absent" in namespace "moorage" does not'),
    "a bad name": (VolumeOrder("My/data", GIB), "can't name a claim"),
    "a bad mode": (VolumeOrder("odd", GIB, access_modes=("Any",)), 'Unsupported value: "Any"'),
}


@pytest.fixture
async def api(kube):
    async with open_api(kube.settings) as api:
        yield api


def is_kept(kube, name):
    claim = kube.request("GET", f"{CLAIMS}/{name}")
    return claim is not None and "deletionTimestamp" not in claim["metadata"]


async def test_creating_and_deleting_may_be_repeated(kube, api):
    order = VolumeOrder("repeated", 10 * GIB, "fast", ("ReadWriteMany",))
    sizes = await asyncio.gather(*(provide_volume(api, "us", order) for _ in range(3)))
    assert sizes == [10 * GIB] * 3
    spec = kube.request("GET", f"{CLAIMS}/repeated")["spec"]
    assert (spec["storageClassName"], spec["accessModes"]) == ("fast", ["ReadWriteMany"])
    for _ in range(2):
        await delete_volume(api, "us", "repeated")
        assert not is_kept(kube, "repeated")


async def test_someone_elses_claim_is_only_adopted_and_never_deleted(kube, api):
    await provide_volume(api, "them", VolumeOrder("theirs", GIB))
    with pytest.raises(VolumeRefused, match="this server did not create it"):
        await provide_volume(api, "us", VolumeOrder("theirs", GIB))
    assert await provide_volume(api, "us", VolumeOrder("theirs", None)) == GIB
    await delete_volume(api, "us", "theirs")
    assert is_kept(kube, "theirs")
    await delete_volume(api, "them", "theirs")


@pytest.mark.parametrize(("order", "expected"), REFUSALS.values(), ids=list(REFUSALS))
async def test_refusals(api, order, expected):
    with pytest.raises(VolumeRefused, match=expected):
        await provide_volume(api, "us", order)


async def test_one_connection_serves_volumes_and_the_view(kube):
    async with (
        connect_kubernetes(kube.settings, "us") as cluster,
        aclosing(cluster.watch_nodes()) as news,
    ):
        assert await cluster.provide_volume(VolumeOrder("whole", GIB)) == GIB
        await cluster.delete_volume("whole")
        assert (await anext(news)).is_whole
    assert not is_kept(kube, "whole")
