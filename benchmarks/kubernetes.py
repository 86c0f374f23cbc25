"""Offers, plans and first output on the lab's cluster."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.crowd import time_plans
from benchmarks.figures import Figure, first_output_seconds, medians, ms, seconds
from tests.lab.kube import open_kube
from tests.support.shell import until
from tests.support.team import KubeShell

NODES = 1000
SMALL = {"cpu": "0..", "memory": "0..", "disk": "0.."}


def by_hand_seconds(kube):
    """From `kubectl create` to the first line of the log. The polls go straight to the API."""
    container = {"name": "main", "image": kube.image, "command": ["sh", "-c", "echo output"]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "by-hand"}}
    pod["spec"] = {"restartPolicy": "Never", "containers": [container]}
    start = time.perf_counter()
    kube.kubectl("create", "-f", "-", stdin=json.dumps(pod))
    until(lambda: kube.log("by-hand"))
    elapsed = time.perf_counter() - start
    kube.kubectl("delete", "pod", "by-hand", "--now")
    return elapsed


def total_offers(shell, **options):
    task = {"type": "task", "commands": [":"], "resources": SMALL | {"gpu": 1}}
    return shell.api.get_plan({"configuration": task}, **options)["job_plans"][0]["total_offers"]


def staleness_seconds(shell, kube):
    held = kube.hold("node-a", gpus=1)
    elapsed = seconds(lambda: until(lambda: total_offers(shell, unallocated_resources=True) == 1))
    held.delete()
    until(lambda: total_offers(shell, unallocated_resources=True) == 2)
    return elapsed


def add_still_nodes(kube):
    """Nodes that send no heartbeat, so the lab's controller is paused before it can miss one."""
    pids = subprocess.check_output(["ip", "netns", "pids", "labk-cp"]).split()
    for process in (psutil.Process(int(pid)) for pid in pids):
        if process.name().startswith("kube-controller"):
            process.suspend()
    amounts = {"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "110"}
    amounts["nvidia.com/gpu"] = "8"
    labels = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3", "kubernetes.io/arch": "amd64"}
    info = {"architecture": "amd64"}
    ready = [{"type": "Ready", "status": "True"}]
    status = {"capacity": amounts, "allocatable": amounts, "conditions": ready, "nodeInfo": info}
    for name in (f"h{number}" for number in range(NODES)):
        kube.request(
            "POST",
            "/api/v1/nodes",
            {"metadata": {"name": name, "labels": labels}, "status": status},
        )
        kube.request("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})


def plan_on_many_nodes(shell, kube):
    add_still_nodes(kube)
    until(lambda: total_offers(shell) == NODES + 2)
    ours = time_plans(shell.home.find_server().url, shell.home.token.read_text())
    offline = ["ip", "netns", "exec", "labk-cp", sys.executable, "-m", "benchmarks.peer_server"]
    theirs = json.loads(subprocess.check_output([*offline, "on_cluster", kube.admin_kubeconfig]))
    assert ours["offers"] == theirs["offers"] == NODES, (ours, theirs)
    ratio = theirs["seconds"] / ours["seconds"]
    beside = f"dstack {ms(theirs['seconds'])}: {ratio:.1f}x"
    return Figure(f"A plan on {NODES:,} nodes", ms(ours["seconds"]), beside, ">= 5x", ratio >= 5)


def measure():
    with (
        open_kube() as kube,
        tempfile.TemporaryDirectory() as folder,
        closing(KubeShell(Path(folder), kube)) as shell,
    ):
        shell.create_fleet()
        (stale,) = medians(5, lambda: staleness_seconds(shell, kube))
        yield Figure("Offers reflect a taken GPU after", ms(stale), "", "< 1 s", stale < 1)

        task = {
            "type": "task",
            "image": kube.image,
            "commands": ["echo output"],
            "resources": SMALL,
        }
        ours, theirs = medians(
            9, lambda: first_output_seconds(shell.api, task), lambda: by_hand_seconds(kube)
        )
        beside = f"kubectl {ms(theirs)}: {ours / theirs:.2f}x"
        yield Figure(
            "Submission to first output in a pod", ms(ours), beside, "<= 1.3x", ours <= 1.3 * theirs
        )
        yield plan_on_many_nodes(shell, kube)
