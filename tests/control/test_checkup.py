"""What `doctor` finds on simulated backends."""

from dataclasses import replace

from moorage.backends.executor import Launch
from moorage.control.checkup import check_up
from tests.simulation.cluster import node
from tests.simulation.world import simulated


async def troubles(world):
    findings = await check_up(world.control, world.caller.project.id, by_admin=True)
    assert all(each.remedy for each in findings if each.level != "ok")
    return [
        (f.subject, f.level, f.message)
        for f in findings
        if f.level != "ok" and f.subject != "storage"
    ]


@simulated
async def test_hosts_are_checked_for_reach_engine_gpus_and_strays(world):
    await world.add_fleet("lab", 4, gpus=2)
    await world.submit("accounted-for", "sleep 900")
    assert await troubles(world) == []
    cut, engineless, short, cluttered = (world.machines[f"lab{n}"] for n in range(4))
    cut.cut()
    engineless.hardware = replace(engineless.hardware, engine_fault="Docker is not running")
    short.hardware = replace(short.hardware, gpus=short.hardware.gpus[:1])
    cluttered.begin(Launch("stray", ("sleep 900",)))
    await world.pass_time(15)
    found = await troubles(world)
    assert [each[:2] for each in found] == [
        ("lab-0", "failure"),
        ("lab-1", "failure"),
        ("lab-2", "failure"),
        ("lab-3", "warning"),
    ]
    causes = ("does not answer", "Docker is not running", "and now has 1", "1 job of ours")
    assert all(words in message for words, (*_, message) in zip(causes, found, strict=True))


@simulated
async def test_clusters_and_clouds_are_checked(world):
    cluster = await world.add_cluster(node("a"), node("b", obstacle="is not ready"))
    cloud = await world.add_cloud(None)
    assert await troubles(world) == [
        ('cluster "lab"', "warning", "1 node can't be used: each is not ready.")
    ]
    cluster.cut()
    cloud.outage = "Allow ec2:DescribeInstances."
    await world.pass_time(1)
    assert await troubles(world) == [
        ('cluster "lab"', "failure", "The host does not answer."),
        ("aws", "failure", "Allow ec2:DescribeInstances."),
    ]
