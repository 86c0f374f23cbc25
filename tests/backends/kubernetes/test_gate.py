import asyncio

from moorage.backends.executor import Archive, Container, Launch
from moorage.backends.kubernetes.gate import Gate
from moorage.backends.kubernetes.tracked import Tracked


def bound_pod(version, **more_marks):
    marks = {"moorage/awaits-files": "true", **more_marks}
    metadata = {"name": "moorage-job", "resourceVersion": version, "annotations": marks}
    return {"metadata": metadata, "spec": {"nodeName": "a", "containers": [{"name": "job"}]}}


async def test_a_job_that_is_stopped_while_it_waits_for_a_packer_is_not_packed(tmp_path):
    unreadable = Archive(tmp_path / "absent", "/data")
    launch = Launch("job", (), container=Container("app"), archives=(unreadable,))
    tracked, packers = Tracked("job"), asyncio.Semaphore(0)
    tracked.see(bound_pod("1"))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(Gate(tracked, namespace=None).deliver(launch, packers))
        await asyncio.sleep(0)
        tracked.see(bound_pod("2", **{"moorage/kill-at": "inf"}))
        packers.release()
    assert tracked.ended is None
