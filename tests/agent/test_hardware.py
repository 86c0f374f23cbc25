"""Detection against stand-ins: scripts for the vendors' tools, and folders for /proc and /sys."""

import json
import os
import shutil

import pytest

from moorage.agent.gpus import list_cards, measure_cards
from moorage.agent.hardware import describe
from moorage.agent.protocol import Card

SLEEP = shutil.which("sleep")


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """Installs scripts as the only programs on the PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)

    def install(scripts):
        for name, text in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)

    return install


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def card(uuid, vendor, product, memory_mib, driver):
    return Card(id=uuid, vendor=vendor, product=product, memory_mib=memory_mib, driver=driver)


def amd(serial="0xAB", driver="6.8.5"):
    return {
        "asic": {"market_name": "MI300X", "asic_serial": serial},
        "vram": {"size": {"value": 196592, "unit": "MB"}},
        "bus": {"bdf": "0000:C5:00.0"},
        "driver": {"version": driver},
    }


def prints(listing):
    return f"echo '{json.dumps(listing)}'"


MI300X = card("GPU-00000000000000ab", "amd", "MI300X", 196592, "6.8.5")
UNKNOWN_FORM = "answered in a form that Moorage does not know."
TOOLS = {
    "no tools": ({}, [], None),
    "two NVIDIA cards": (
        {"nvidia-smi": "echo 'GPU-a, NVIDIA L4, 23034, 570.1\nGPU-b, Tesla T4, 15360, 570.1'"},
        [
            card("GPU-a", "nvidia", "NVIDIA L4", 23034, "570.1"),
            card("GPU-b", "nvidia", "Tesla T4", 15360, "570.1"),
        ],
        None,
    ),
    "fields that read [N/A]": (
        {"nvidia-smi": "echo 'GPU-a, NVIDIA GB10, [N/A], [N/A]'"},
        [card("GPU-a", "nvidia", "NVIDIA GB10", None, None)],
        None,
    ),
    "a card without a UUID": (
        {"nvidia-smi": "echo '[N/A], NVIDIA L4, 1, 570.1'"},
        [],
        "nvidia-smi could not identify a card: [N/A], NVIDIA L4, 1, 570.1.",
    ),
    "a failure": (
        {"nvidia-smi": "echo 'Driver/library version mismatch.'; exit 18"},
        [],
        "nvidia-smi failed with status 18: Driver/library version mismatch.",
    ),
    "nonsense": (
        {"nvidia-smi": "echo hello", "amd-smi": "echo '[1]'"},
        [],
        f"nvidia-smi {UNKNOWN_FORM} amd-smi {UNKNOWN_FORM}",
    ),
    "a size that no card has": (
        {"nvidia-smi": f"echo 'GPU-a, NVIDIA L4, {2**63}, 570.1'"},
        [],
        f"nvidia-smi {UNKNOWN_FORM}",
    ),
    "ROCm 6": ({"amd-smi": prints([amd()])}, [MI300X], None),
    "ROCm 7": ({"amd-smi": prints({"gpu_data": [amd()]})}, [MI300X], None),
    "an AMD driver that reads N/A": (
        {"amd-smi": prints([amd(driver="N/A")])},
        [MI300X | {"driver": None}],
        None,
    ),
    "built-in AMD graphics": ({"amd-smi": prints([amd(serial="N/A")])}, [], None),
    "one vendor's failure spares the other's cards": (
        {"nvidia-smi": "exit 9", "amd-smi": prints([amd()])},
        [MI300X],
        "nvidia-smi failed with status 9: it gave no reason.",
    ),
}


@pytest.mark.parametrize(("scripts", "cards", "fault"), TOOLS.values(), ids=list(TOOLS))
def test_cards(tools, tmp_path, scripts, cards, fault):
    tools(scripts)
    assert list_cards(tmp_path) == (cards, fault)


def test_a_tool_that_hangs_is_a_fault(tools, tmp_path):
    tools({"nvidia-smi": f"exec {SLEEP} 300"})
    assert list_cards(tmp_path, 0.05) == ([], "nvidia-smi did not answer within 0.05s.")


def test_the_kernels_id_of_an_amd_card_beats_its_serial(tools, tmp_path):
    tools({"amd-smi": prints([amd()])})
    nodes = {
        "0/properties": "cpu_cores_count 8\n",
        "1/properties": f"domain 0\nlocation_id {0xC500}\nunique_id {0xCD}\n",
    }
    write(tmp_path / "sys/class/kfd/kfd/topology/nodes", nodes)
    assert list_cards(tmp_path) == ([MI300X | {"id": "GPU-00000000000000cd"}], None)


def amd_metric(index, busy, used_mib):
    return {"gpu": index, "usage": {"gfx_activity": busy}, "mem_usage": {"used_vram": used_mib}}


AMD_USAGE = f"""case $1 in
    static) {prints([amd() | {"gpu": 0}, amd("0xCD") | {"gpu": 1}, amd("N/A") | {"gpu": 2}])} ;;
    metric) {prints([amd_metric(n, {"value": 7} if n else "N/A", {"value": 2}) for n in range(3)])}
esac"""
USAGES = {
    "no tools": ({}, {}),
    "NVIDIA, with a card that does not say": (
        {"nvidia-smi": "echo 'GPU-a, 93, 3\nGPU-b, [N/A], [N/A]'"},
        {"GPU-a": (93, 3 * 2**20), "GPU-b": (None, None)},
    ),
    "AMD, whatever becomes of the other tool": (
        {"nvidia-smi": "exit 9", "amd-smi": AMD_USAGE},
        {"GPU-00000000000000ab": (None, 2 * 2**20), "GPU-00000000000000cd": (7, 2 * 2**20)},
    ),
    "nonsense": ({"nvidia-smi": "echo hello", "amd-smi": "echo '[1]'"}, {}),
}


@pytest.mark.parametrize(("scripts", "expected"), USAGES.values(), ids=list(USAGES))
def test_usage(tools, tmp_path, scripts, expected):
    tools(scripts)
    usages = measure_cards(tmp_path).items()
    assert {card: (it["busy_percent"], it["memory_bytes"]) for card, it in usages} == expected


ENGINES = {
    "none": ({}, None, "neither Docker nor Podman is installed"),
    "Docker's client alone": ({"docker": ""}, None, "Docker is not running"),
    "Podman, which needs no daemon": ({"docker": "", "podman": ""}, None, None),
    "a dead socket of Docker's beside Podman": (
        {"podman": ""},
        "var/run/docker.sock",
        "Docker is not running",
    ),
}


@pytest.mark.parametrize(("scripts", "socket", "fault"), ENGINES.values(), ids=list(ENGINES))
def test_engine(tools, tmp_path, scripts, socket, fault):
    tools(scripts)
    write(tmp_path, {socket: ""} if socket else {})
    assert describe(tmp_path, root=tmp_path)["engine_fault"] == fault


CORES = len(os.sched_getaffinity(0))
MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
GROUPS = {
    "version 2 without limits": (
        "0::/a",
        {"a/cpu.max": "max 100000", "a/memory.max": "max"},
        (CORES, MEMORY_BYTES),
    ),
    "version 2, limited by a parent": (
        "0::/a/b",
        {"a/cpu.max": "150000 100000", "a/memory.max": "4096", "a/b/memory.max": "8192"},
        (1, 4096),
    ),
    "less than a core counts as one": ("0::/", {"cpu.max": "10000 100000"}, (1, MEMORY_BYTES)),
    "version 1 without limits": (
        "2:cpu:/\n1:memory:/",
        {
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "9223372036854771712",
        },
        (CORES, MEMORY_BYTES),
    ),
    "version 1 in a container that sees its group as the root": (
        "2:cpu,cpuacct:/docker/x\n1:memory:/docker/x",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "4096",
        },
        (1, 4096),
    ),
}


@pytest.mark.parametrize(("membership", "files", "expected"), GROUPS.values(), ids=list(GROUPS))
def test_control_groups(tmp_path, membership, files, expected):
    write(tmp_path, {"proc/self/cgroup": membership})
    write(tmp_path / "sys/fs/cgroup", files)
    machine = describe(tmp_path, root=tmp_path)
    assert (machine["cpus"], machine["memory_bytes"]) == expected
