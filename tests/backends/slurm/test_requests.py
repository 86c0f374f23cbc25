import pytest

from moorage.backends.executor import Launch
from moorage.backends.slurm.requests import request_for
from moorage.model.cluster import Amounts, Demand
from moorage.model.hardware import GIB, GpuModel
from tests.backends.slurm.listings import node, picture

NODES = (
    node("cpu1", "cpu,short"),
    node("arm1", "cpu", arch="aarch64"),
    node("a1", "gpu,big", "gpu:a100:4"),
    node("h1", "gpu", "gpu:h100:8"),
    node("t1", "gpu,old", "gpu:t4:1"),
    node("mixed", "gpu", "gpu:h100:2,gpu:t4:1"),
    node("amd1", "gpu", "gpu:mi300x:8"),
)
PARTITIONS = ("cpu MaxTime=1-00:00:00", "short MaxTime=01:00:00", "gpu", "big", "old")
A100, H100, T4 = (("gres", name) for name in ("a100", "h100", "t4"))
NAMED = {"big": GpuModel("nvidia", "A100", 80 * GIB), "old": GpuModel("nvidia", "T4", 16 * GIB)}


def options(gpus=0, seconds=None, settings=None, **demand):
    launch = Launch(
        "job", (), demand=Demand(Amounts(gpus=gpus), **demand), max_duration_seconds=seconds
    )
    request = request_for(launch, *picture(NODES, PARTITIONS, **settings or {}), "id", None)
    given = dict(option[2:].partition("=")[::2] for option in request["options"])
    given["exclude"] = ",".join(request["excluded_nodes"]) or None
    return tuple(given.get(name) for name in ("partition", "gres", "exclude", "time"))


CASES = {
    "no GPU keeps off their partitions": ({}, ("cpu,short", None, None, None)),
    "an architecture": ({"arch": "x86"}, ("cpu,short", None, "arm1", None)),
    "one model is a type": (
        {"gpus": 2, "gpu_selectors": (H100,)},
        ("gpu", "gpu:h100:2", None, None),
    ),
    "several models exclude the rest": (
        {"gpus": 1, "gpu_selectors": (A100, H100)},
        ("gpu,big", "gpu:1", "t1,mixed,amd1", None),
    ),
    "any GPU is of one vendor, where there are enough": (
        {"gpus": 4},
        ("gpu,big", "gpu:4", "mixed,amd1", None),
    ),
    "an exclusion": (
        {"gpus": 1, "gpu_exclusions": (A100, H100)},
        ("gpu,old", "gpu:t4:1", "mixed", None),
    ),
    "named partitions": (
        {"gpus": 1, "settings": {"gpu_partitions": NAMED}},
        ("big,old", "gpu:1", None, None),
    ),
    "named partitions for CPUs": (
        {"settings": {"cpu_partitions": ("short", "old")}},
        ("short,old", None, None, None),
    ),
    "a duration gets room": ({"seconds": 600}, ("cpu,short", None, None, "30")),
    "the room gives way to a limit": ({"seconds": 3500}, ("cpu,short", None, None, "60")),
    "a short partition is left out": ({"seconds": 7200}, ("cpu", None, None, "140")),
}


@pytest.mark.parametrize(("wishes", "expected"), CASES.values(), ids=list(CASES))
def test_options(wishes, expected):
    assert options(**wishes) == expected


def test_a_whole_request():
    demand = Demand(Amounts(1500, GIB + 1, 100 * GIB), patience_seconds=None)
    launch = Launch("job", ("secret",), demand=demand, label="a b|$c")
    request = request_for(launch, *picture([node()], account="ml", qos="high"), "id", "pyxis")
    assert request["name"].startswith("a-b--c.moorage-")
    assert request["options"] == [
        *("--no-requeue", f"--job-name={request['name']}", "--comment=moorage installation id"),
        *("--nodes=1", "--ntasks-per-node=1", "--cpus-per-task=2", "--mem=1025", "--partition=gpu"),
        *("--account=ml", "--qos=high", "--export=ALL"),
    ]
