"""Each project has the clusters and clouds that the settings give it, and hears of no others."""

import pytest

from moorage.backends.executor import Launch
from moorage.control import volumes
from moorage.control.checkup import check_up
from moorage.control.plan import plan_offers
from moorage.placement.listing import View
from moorage.server.views.plans import plan_view
from moorage.spec.errors import SpecError
from moorage.spec.volume import CloudVolume, KubernetesVolume
from tests.simulation.cloud import SimulatedCloud
from tests.simulation.cluster import node
from tests.simulation.virtual_time import now
from tests.simulation.world import simulated, task

GPU = {"resources": {"gpu": 1}}
DISK = CloudVolume(name="data", backend="aws", region="east", size=1)
CLAIM = KubernetesVolume(name="data", backend="kubernetes", region="lab", size=1)


async def restart(world):
    await world.crash_server()
    await world.start_server(local=False)


def backends_on_offer(world):
    view = View(10_000, for_listing=True)
    (offers,) = plan_offers(world.state, world.caller, task("run"), view).offers
    return {offer.listing.backend for offer in offers.first}


SHARED = {"neither": [], "the cluster": ["lab"], "the cloud": ["aws"], "both": ["lab", "aws"]}


@pytest.mark.parametrize("shared", SHARED.values(), ids=list(SHARED))
@simulated
async def test_offers_and_the_doctor_show_only_its_own(world, shared):
    world.projects_of |= {key: {"main", "other"} for key in shared}
    await world.add_cluster(node("a"))
    await world.add_cloud()
    await world.add_fleet("private", 1)
    world.machines["private0"].begin(Launch("stray", ("sleep 900",)))
    await world.act_as("admin", "other")
    subjects = {
        each.subject
        for each in await check_up(world.control, world.caller.project.id, by_admin=True)
    }
    assert (backends_on_offer(world), subjects - {"storage", "fleets"}) == (
        {{"lab": "kubernetes", "aws": "aws"}[key] for key in shared},
        {{"lab": 'cluster "lab"', "aws": "aws"}[key] for key in shared},
    )


REFUSED = {
    "a fleet": (lambda world: world.apply_cloud_fleet("0.."), "no backend that creates"),
    "a run": (lambda world: world.submit("run", backends=["aws"]), 'no aws backend, only "remote"'),
    "a disk": (lambda world: world.change(volumes.create, DISK), "no aws backend"),
    "a claim": (lambda world: world.change(volumes.create, CLAIM), "no kubernetes backend"),
}


@pytest.mark.parametrize(("ask", "words"), REFUSED.values(), ids=list(REFUSED))
@simulated
async def test_what_needs_anothers_backend_is_refused(world, ask, words):
    await world.add_cluster(node("a"))
    await world.add_cloud()
    await world.act_as("admin", "other")
    with pytest.raises(SpecError, match=f"this project has {words}"):
        await ask(world)


@simulated
async def test_a_project_that_loses_a_cluster_finishes_its_jobs_and_starts_no_more(world):
    await world.add_cluster(node("a"))
    await world.submit("begun", "sleep 60")
    await world.pass_time(1)
    world.projects_of["lab"] = {"other"}
    await restart(world)
    await world.submit("late")
    await world.pass_time(90)
    assert await world.statuses("begun", "late") == ["done", "failed"]
    assert (await world.why("late")).details == (
        'fleet "kube" has no backend: the server\'s settings give this project none',
    )


@simulated
async def test_a_shared_cluster_keeps_the_names_of_runs_within_their_projects(world):
    world.projects_of["lab"].add("other")
    await world.add_cluster(node("a", gpus=2))
    await world.submit("secret-plan", "sleep 900", **GPU)
    await world.act_as("ada", "other")
    await world.apply_cloud_fleet("0..")
    await world.submit("own", "sleep 900", **GPU)
    await world.submit("waiting", **GPU, retry=True)
    holders = '(a run of another project holds 1, run "own" holds 1)'
    for seconds in (1, 10):  # With its pod, and after that is withdrawn.
        await world.pass_time(seconds)
        assert holders in str((await world.why("waiting")).details)
    spec, plan = task("planned", **GPU), world.plan("planned", **GPU)
    shown = plan_view(plan, world.caller, spec, spec, None, [])
    assert (holders in str(shown["decision"]), "secret-plan" in str(shown)) == (True, False)


@simulated
async def test_one_cluster_under_two_names_keeps_its_jobs_across_a_restart(world):
    world.clusters["alias"] = await world.add_cluster(node("a"))
    world.projects_of["alias"] = {"other"}
    await world.submit("run", "sleep 60")
    await world.pass_time(1)
    await restart(world)
    await world.pass_time(90)
    assert await world.statuses("run") == ["done"]


ACCOUNTS = {"one entry": [2, 2], "two entries for one account": [2, 2], "two accounts": [1, 1]}


@pytest.mark.parametrize(("setup", "expected"), ACCOUNTS.items(), ids=list(ACCOUNTS))
@simulated
async def test_each_project_rents_in_its_own_account(world, setup, expected):
    first = second = await world.add_cloud(None)
    if setup == "one entry":
        world.projects_of["aws"].add("other")
    else:
        second = (
            SimulatedCloud(world.machines, now, prefix="j") if setup == "two accounts" else first
        )
        world.clouds["theirs"], world.projects_of["theirs"] = second, {"other"}
    await restart(world)
    for project in ("main", "other"):
        await world.act_as("admin", project)
        await world.apply_cloud_fleet("0..", placement="cluster", idle_duration=0)
        await world.change(volumes.create, DISK)
        await world.pass_time(1)
        await world.submit("run", "sleep 900", volumes=["data:/data"])
    await world.pass_time(700)
    for cloud, count in zip((first, second), expected, strict=True):
        assert (len(cloud.alive), len(cloud.groups), len(cloud.attachments)) == (count,) * 3
    await world.pass_time(400)
    assert (await world.statuses("run"), first.alive, second.alive) == (["done"], [], [])
