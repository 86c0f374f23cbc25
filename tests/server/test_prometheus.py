from prometheus_client.parser import text_string_to_metric_families

from moorage.server.views.prometheus import exposition
from tests.simulation.cluster import node
from tests.simulation.world import simulated


def scrape(world, *names):
    """Those that aren't 0, each by its name and the values of its labels."""
    families = text_string_to_metric_families(exposition(world.control).decode())
    return {
        " ".join([name, *sample.labels.values()]): round(sample.value)
        for family in families
        for sample in family.samples
        if (name := sample.name.removeprefix("moorage_")) in names and sample.value
    }


@simulated
async def test_runs_the_queue_and_gpus_are_counted(world):
    await world.add_fleet("lab", 3, gpus=2, blocks=2)
    world.machines["lab2"].cut()
    await world.submit("failing", "exit 1")
    await world.pass_time(20)
    await world.submit("whole", "sleep 200", resources={"gpu": 2})
    await world.submit("half", "sleep 900", resources={"gpu": 1, "cpu": 1})
    await world.submit("waiting", "sleep 900", resources={"gpu": 2}, retry=True)
    await world.pass_time(100)
    names = ("runs", "runs_finished_total", "queue_depth", "queue_longest_wait_seconds", "gpus")
    assert scrape(world, *names) == {
        "runs main running": 2,
        "runs main submitted": 1,
        "runs_finished_total main failed": 1,
        "queue_depth main": 1,
        "queue_longest_wait_seconds main": 100,
        "gpus lab main used": 3,
        "gpus lab main free": 1,
        "gpus lab main unavailable": 2,
    }
    await world.pass_time(200)
    assert scrape(world, "queue_depth", "queue_wait_seconds_count", "queue_wait_seconds_sum") == {
        "queue_wait_seconds_count": 4,
        "queue_wait_seconds_sum": 200,
    }
    assert len(scrape(world, "cycle_seconds_count", "commit_seconds_count")) == 2


@simulated
async def test_a_clusters_gpus_are_counted(world):
    await world.add_cluster(node("a", gpus=4), node("b", gpus=2, obstacle="is not ready"))
    await world.submit("pod", "sleep 900", resources={"gpu": 1})
    await world.pass_time(10)
    assert scrape(world, "gpus", "cluster_gpus") == {
        "gpus kube main used": 1,
        "cluster_gpus kubernetes lab used": 1,
        "cluster_gpus kubernetes lab free": 3,
        "cluster_gpus kubernetes lab unavailable": 2,
    }


@simulated
async def test_a_service_has_labels_only_while_it_lasts(world):
    await world.submit("web", "serve 1", "sleep 900", port=80)
    await world.pass_time(10)
    await world.request("web")
    assert scrape(world, "proxy_requests_total") == {"proxy_requests_total main web": 1}
    await world.stop("web")
    await world.pass_time(10)
    assert b'"web"' not in exposition(world.control)
